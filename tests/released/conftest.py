# Each maker runs only on the commit that it is named after.
collect_ignore_glob = ["mak*.py"]
