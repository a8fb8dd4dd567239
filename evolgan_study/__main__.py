from evolgan_study.cli import main

main()
