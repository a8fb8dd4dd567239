#!/usr/bin/env python
from evolgan_study.cli import main

if __name__ == "__main__":
    main()
