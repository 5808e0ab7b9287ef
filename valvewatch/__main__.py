from valvewatch.cli import main

main()
