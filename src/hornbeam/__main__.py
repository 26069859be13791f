from hornbeam.cli.process import main

main()
