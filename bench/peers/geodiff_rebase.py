"""Rebases a copy of one edited GeoPackage on another: geodiff_rebase.py BASE THEIRS OURS."""

import shutil
import sys

import pygeodiff

base, theirs, ours = sys.argv[1:]
pygeodiff.GeoDiff().rebase(base, theirs, shutil.copyfile(ours, "rebased.gpkg"), "conflicts.json")
