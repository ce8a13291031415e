package project

import (
	"archive/zip"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/testkit/geotest"
)

func TestRestoringAnArchiveIsNoEditOfItsOtherLayers(t *testing.T) {
	p, ctx := newProject(t, Iceberg), t.Context()
	check(os.Mkdir(p.path("map"), 0o777))
	for _, names := range [][]string{{"first"}, {"first", "second"}} {
		dir := t.TempDir()
		check(geotest.WriteGeoPackage(ctx, filepath.Join(dir, "base.gpkg"), map[string][]string{"roads": names, "sites": names}))
		file := must(os.Create(p.path("map/base.zip")))
		archive := zip.NewWriter(file)
		check(errors.Join(archive.AddFS(os.DirFS(dir)), archive.Close(), file.Close()))
		must(p.Add(ctx, []string{p.Root}, AddOptions{}))
	}
	must(p.Rollback(ctx, "map/roads", "1.0.0", collection.RollbackOptions{}))
	must(p.Restore(ctx, "map/roads", RestoreOptions{}))
	p.expectStates(t, "map/sites", map[string]State{"../base.zip": OtherVersion})
	must(p.Add(ctx, []string{p.Root}, AddOptions{}))
	p.expectSound(t, "map/sites", 2)
}

func TestAFileIsNotDeletedWithALayerThatNoVersionHolds(t *testing.T) {
	p, ctx := newProject(t, Iceberg), t.Context()
	check(os.Mkdir(p.path("map"), 0o777))
	file := p.path("map/base.gpkg")
	check(geotest.WriteGeoPackage(ctx, file, map[string][]string{"base": {"high"}}))
	must(p.Add(ctx, []string{file}, AddOptions{}))
	check(os.Remove(file))
	check(geotest.WriteGeoPackage(ctx, file, map[string][]string{"base": {"low"}, "sites": {"school"}}))
	must(p.Restore(ctx, "map", RestoreOptions{Force: true}))
	if _, err := p.Remove(ctx, []string{file}, RemoveOptions{Delete: true}); !errors.Is(err, ErrUnrecorded) {
		t.Errorf("got %v, want the file to be kept", err)
	}
}
