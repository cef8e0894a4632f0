"""`python -m muster.provision.child` is `pyinfra`, for a process that ends with its one deploy."""

import gc
from importlib import metadata


def main() -> None:
    # Imports make much that stays and no garbage. Searching it, then and at exit, is wasted time.
    gc.disable()
    # gevent asks 25 times for plug-ins, and each time every installed package's metadata would be read.
    vars(metadata).update(entry_points=metadata.entry_points().select)
    from pyinfra_cli.main import main as pyinfra  # first, because it patches the standard library

    from muster import provision

    # Once it has started, pyinfra forbids caching bytecode, and a clone would be compiled for every deploy.
    for name in provision.__all__:
        getattr(provision, name)
    gc.freeze()
    gc.enable()
    pyinfra()


if __name__ == "__main__":
    main()
