from oomdp_lang.cli.main import main

main()
