"""Prints figures, and marks each target."""


def heading(text):
    print(f"\n{text}", flush=True)


def figure(what, value, unit=""):
    print(f"  {what:<88}{value:>10,.{0 if value >= 100 else 1 if value >= 10 else 2}f} {unit}", flush=True)


def target(what, value, unit="", *, at_least=None, at_most=None):
    met = value >= at_least if at_most is None else value <= at_most
    bound = f"at least {at_least:,g}" if at_most is None else f"at most {at_most:,g}"
    figure(what, value, f"{unit:<6} {'met' if met else 'missed'} ({bound})")
