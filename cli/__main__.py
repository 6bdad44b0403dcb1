"""The program's entry point. It takes charge of Ctrl-C before any library is imported."""

from genesift.cli.interrupts import stopping_at_ctrl_c


def main() -> None:
    with stopping_at_ctrl_c():
        from genesift.cli import app

        app.main()


if __name__ == "__main__":
    main()
