package proof

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/firn/firn/internal/publish/stac"
)

// preparePush publishes one version, and makes another that replaces, adds and removes a file.
func preparePush(f *folder) []string {
	f.must("add", f.writePoints("a.csv", []int{1, 2}), f.write("places/notes.md", "one"))
	f.must("push", f.site())
	f.must("add", f.writePoints("a.csv", []int{3}), f.writePoints("b.csv", []int{4}))
	f.must("rm", "--force", f.path("places/notes.md"))
	return []string{"push", f.site(), "--concurrency", "1"}
}

func (f *folder) site() string { return f.root + "-site" }

// siteState is what a clone gets. Readers of STAC must find each file as it says, too.
func siteState(f *folder) string {
	text, err := os.ReadFile(filepath.Join(f.site(), "places", stac.CollectionFile))
	f.ok(err)
	doc, err := stac.Parse(text)
	f.ok(err)
	for _, asset := range stac.Assets(doc) {
		data, err := os.ReadFile(filepath.Join(f.site(), "places", asset.Path))
		if f.ok(err); fmt.Sprintf("%x", sha256.Sum256(data)) != asset.SHA256 {
			f.t.Fatalf("%s is not as %s says", asset.Path, stac.CollectionFile)
		}
	}
	clone := f.clone()
	f.ok(os.RemoveAll(clone.root))
	clone.must("clone", f.site(), clone.root, "--backend", "file")
	columns, rows := clone.rows("")
	return fmt.Sprintln(strings.Join(clone.versions(), " "), columns, rows)
}

// checkSiteIsFinished fails if a further push would still change the site.
func checkSiteIsFinished(f *folder) {
	_, err := os.Stat(filepath.Join(f.site(), "places", "_incoming"))
	if r := f.must("push", f.site(), "--dry-run"); !r.Data.UpToDate || err == nil {
		f.t.Fatalf("the push is not finished")
	}
}
