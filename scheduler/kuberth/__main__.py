from kuberth.cli import main

main()
