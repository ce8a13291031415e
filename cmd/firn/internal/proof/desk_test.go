package proof

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/format"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/project"
)

// desk is one person's folder. A row is known by its id, which no other row ever has.
type desk struct {
	*folder
	// erased holds the rows that this person has deleted, and so may leave the table by their commands.
	erased map[int64]bool
}

// files returns the ids in each file of rows.
func (d *desk) files() map[string][]int64 {
	files := map[string][]int64{}
	entries, _ := os.ReadDir(d.path("places"))
	for _, entry := range entries {
		if extension := filepath.Ext(entry.Name()); extension != ".csv" && extension != ".parquet" {
			continue
		}
		s, err := format.Open(context.Background(), d.path("places/"+entry.Name()), source.Options{})
		d.ok(err)
		files[entry.Name()] = d.idsOf(s.Read)
		d.ok(s.Close())
	}
	return files
}

func (d *desk) idsOf(read func(context.Context, func(arrow.RecordBatch) error) error) []int64 {
	var mu sync.Mutex
	ids := []int64{}
	d.ok(read(context.Background(), func(batch arrow.RecordBatch) error {
		mu.Lock()
		defer mu.Unlock()
		column := batch.Column(batch.Schema().FieldIndices("id")[0])
		for row := range column.Len() {
			var id int64
			_, err := fmt.Sscan(column.ValueStr(row), &id)
			if ids = append(ids, id); err != nil {
				return err
			}
		}
		return nil
	}))
	slices.Sort(ids)
	return ids
}

// table returns the ids in each asset of the current version.
func (d *desk) table() map[string][]int64 {
	p, err := project.Open(d.root)
	d.ok(err)
	defer p.Close()
	view, err := p.Current(context.Background(), "places")
	d.ok(err)
	assets, rows := map[string][]int64{}, 0
	for key := range view.Assets {
		s, err := view.Select(context.Background(), collection.Query{Asset: key})
		d.ok(err)
		assets[key] = d.idsOf(s.Read)
		rows += len(assets[key])
		s.Close()
	}
	if int64(rows) != view.Rows {
		d.t.Fatalf("the assets have %d rows, and the table %d", rows, view.Rows)
	}
	return assets
}

func (d *desk) status() []project.WorkingFile {
	p, err := project.Open(d.root)
	d.ok(err)
	defer p.Close()
	statuses, err := p.Status(context.Background(), "places")
	d.ok(err)
	return statuses[0].Files
}

// save writes a file of rows in the format that its name says.
func (d *desk) save(name string, ids []int64) {
	var text strings.Builder
	var records []string
	text.WriteString("id,note\n")
	for _, id := range ids {
		fmt.Fprintf(&text, "%d,row %d\n", id, id)
		records = append(records, fmt.Sprintf(`{"id": %d, "note": "row %d"}`, id, id))
	}
	if filepath.Ext(name) == ".csv" {
		d.write("places/"+name, text.String())
		return
	}
	schema := arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64}, {Name: "note", Type: arrow.BinaryTypes.String}}, nil)
	table, err := array.TableFromJSON(memory.DefaultAllocator, schema, []string{"[" + strings.Join(records, ",") + "]"})
	d.ok(err)
	var out bytes.Buffer
	d.ok(pqarrow.WriteTable(table, &out, 100, nil, pqarrow.DefaultWriterProps()))
	d.write("places/"+name, out.String())
}

func (d *desk) erase(ids []int64) {
	for _, id := range ids {
		d.erased[id] = true
	}
}

// counts says how often each row is in some files.
func counts(files map[string][]int64) map[int64]int {
	counts := map[int64]int{}
	for _, id := range slices.Concat(slices.Collect(maps.Values(files))...) {
		counts[id]++
	}
	return counts
}
