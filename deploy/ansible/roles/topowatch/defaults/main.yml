# docs/ansible.md describes each variable.
topowatch_service: agent
topowatch_checkout: "{{ role_path }}/../../../.."
topowatch_wheels: "{{ topowatch_checkout }}/dist/wheels"
topowatch_index_url: ""
topowatch_python: python3
topowatch_root: ""
topowatch_manage_services: true

topowatch_collector_url: ""
topowatch_site_key_file: ""
topowatch_ca_file: ""
topowatch_agent_token: ""
topowatch_collector_host: "{{ groups['topowatch_collector'] | default([]) | first | default('') }}"
topowatch_agent_settings: ""
topowatch_slurm_max_drained: ""

topowatch_listen: 0.0.0.0:9473
topowatch_tls_cert_file: ""
topowatch_tls_key_file: ""
topowatch_collector_settings: ""
