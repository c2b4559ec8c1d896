import sys

from topowatch_cli.main import main

sys.exit(main())
