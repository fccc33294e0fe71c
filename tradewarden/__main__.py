"""`python -m tradewarden`."""

from tradewarden.cli.main import main

if __name__ == "__main__":
    main()
