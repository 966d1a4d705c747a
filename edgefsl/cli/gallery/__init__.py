"""`edgefsl gallery` and its subcommands."""

from edgefsl.cli.gallery.data import data
from edgefsl.cli.gallery.editing import command
from edgefsl.cli.gallery.verifying import calibrate, check, test

for subcommand in (data, check, test, calibrate):
    command.add_command(subcommand)
