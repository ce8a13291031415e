package proof

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/firn/firn/project"
)

var python = flag.String("python", "", "a Python with the interop suite's packages, so that PyIceberg and DuckDB check the models' histories too")

// sampleForEngines has other engines read some versions or branches, whose rows the model has already checked.
func (f *folder) sampleForEngines(refs []string) {
	if *python == "" {
		return
	}
	p, err := project.Open(f.root)
	f.ok(err)
	defer p.Close()
	view, err := p.Current(context.Background(), "places")
	f.ok(err)
	var stderr strings.Builder
	cmd := exec.Command(*python, append([]string{"../../../../interop/read_refs.py", view.Table.MetadataLocation()}, refs...)...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	var read map[string]map[string][]map[string]string
	if err != nil || json.Unmarshal(out, &read) != nil || len(read) != len(refs) {
		f.t.Fatalf("other engines could not read %v: %v\n%s%s", refs, err, out, &stderr)
	}
	for ref, engines := range read {
		_, want := f.rows(ref)
		for engine, rows := range engines {
			if slices.SortFunc(rows, byID); fmt.Sprint(rows) != fmt.Sprint(want) {
				f.t.Fatalf("%s reads %s as\n%v, not\n%v", engine, ref, rows, want)
			}
		}
	}
}
