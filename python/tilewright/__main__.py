"""`python -m tilewright` is the `tilewright` command."""

from tilewright._cli import main

if __name__ == "__main__":
    main()
