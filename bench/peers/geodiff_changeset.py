"""Finds the edits between two GeoPackages: geodiff_changeset.py OLD NEW. Prints their number and size in bytes."""

import os
import sys

import pygeodiff

geodiff = pygeodiff.GeoDiff()
geodiff.create_changeset(sys.argv[1], sys.argv[2], "changeset")
print(geodiff.changes_count("changeset"), os.path.getsize("changeset"))
