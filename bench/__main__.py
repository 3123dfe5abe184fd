import setting  # noqa: F401

# isort: split
from report import main

main()
