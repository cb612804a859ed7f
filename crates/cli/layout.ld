/* Written by scripts/update_layout.py. Most of a short run's memory is this program's own code,
   which the kernel maps up to 2 MiB at a time around each page that is touched. So the functions
   that such a run executes are kept side by side. A name that matches nothing does no harm. */
