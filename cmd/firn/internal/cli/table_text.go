package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/change"
	"github.com/firn/firn/cmd/firn/internal/render"
	"github.com/firn/firn/internal/history"
	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/iceberg/storage"
	"github.com/firn/firn/project"
)

// tableInfo describes any table at one snapshot.
type tableInfo struct {
	Table         string           `json:"table"`
	Location      string           `json:"location"`
	Metadata      string           `json:"metadata_location"`
	FormatVersion int              `json:"format_version"`
	SnapshotID    int64            `json:"snapshot_id,string,omitempty"`
	Committed     time.Time        `json:"committed,omitzero"`
	Rows          int64            `json:"feature_count"`
	DataFiles     int64            `json:"data_files"`
	Size          int64            `json:"total_size_bytes"`
	Partitioning  []string         `json:"partitioning"`
	Key           []string         `json:"key"`
	Branches      []string         `json:"branches"`
	Tags          []string         `json:"tags"`
	Columns       []project.Column `json:"columns"`
}

func (a *app) showTableInfo(ctx context.Context, name, version string) error {
	view, err := a.view(ctx, name, version)
	if err != nil {
		return err
	}
	meta := view.Table.Metadata()
	rows, err := scan.New(ctx, view.Table, view.Snapshot)
	if err != nil {
		return err
	}
	defer rows.Close()
	info := tableInfo{
		Table: view.Collection, Location: storage.MaskURI(meta.Location()), Metadata: storage.MaskURI(view.Table.MetadataLocation()), FormatVersion: meta.Version(),
		SnapshotID: view.Version.SnapshotID, Committed: view.Version.Created, DataFiles: rows.Stats().Files, Size: rows.Stats().Bytes,
		Partitioning: []string{}, Key: []string{}, Branches: []string{}, Tags: []string{},
	}
	if info.Rows, err = rows.Count(ctx); err != nil {
		return err
	}
	spec := meta.PartitionSpec()
	for _, field := range spec.Fields() {
		column, _ := meta.CurrentSchema().FindColumnName(field.SourceID())
		switch field.Transform.(type) {
		case iceberg.IdentityTransform:
			info.Partitioning = append(info.Partitioning, column)
		case iceberg.VoidTransform:
		default:
			info.Partitioning = append(info.Partitioning, fmt.Sprintf("%s(%s)", field.Transform, column))
		}
	}
	for _, id := range view.Schema.IdentifierFieldIDs {
		column, _ := view.Schema.FindColumnName(id)
		info.Key = append(info.Key, column)
	}
	refs := maps.Collect(meta.Refs())
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		if refs[name].SnapshotRefType == table.TagRef {
			info.Tags = append(info.Tags, name)
		} else {
			info.Branches = append(info.Branches, name)
		}
	}
	for _, field := range view.Schema.Fields() {
		info.Columns = append(info.Columns, project.Column{Name: field.Name, Type: change.FormatType(field.Type)})
	}
	return a.show(info, func(out *render.Printer) {
		facts := factSheet{columns: info.Columns}
		facts.about("Table", info.Table, "", meta.Properties()["comment"])
		facts.add("Location", &info.Location)
		facts.add("Format", new(strconv.Itoa(info.FormatVersion)))
		if info.SnapshotID != 0 {
			facts.add("Snapshot", new(fmt.Sprintf("%d (%s UTC)", info.SnapshotID, render.Time(info.Committed))))
		}
		facts.add("Rows", new(render.Number(info.Rows)))
		facts.add("Files", new(render.Number(info.DataFiles)+" ("+render.Bytes(info.Size)+")"))
		facts.add("Partitioning", new(strings.Join(info.Partitioning, ", ")))
		facts.add("Key", new(strings.Join(info.Key, ", ")))
		facts.add("Branches", new(render.Some(info.Branches, 10)))
		facts.add("Tags", new(render.Some(info.Tags, 10)))
		facts.print(out)
	})
}

func (a *app) showTableLog(ctx context.Context, name, version string, limit int) error {
	view, err := a.view(ctx, name, version)
	if err != nil {
		return err
	}
	entries := history.SnapshotLog(view.Table.Metadata(), view.Snapshot, limit)
	return a.show(object{"table": view.Collection, "entries": orEmpty(entries)}, func(out *render.Printer) {
		if len(entries) == 0 {
			out.Printf("%s has no snapshots yet.\n", view.Collection)
		}
		for i, e := range entries {
			if i > 0 {
				out.Printf("\n")
			}
			var marks []render.Styled
			if len(e.Refs) > 0 {
				marks = append(marks, render.Green.On("("+strings.Join(e.Refs, ", ")+")"))
			}
			a.printLogHeading(fmt.Sprint(e.SnapshotID, " ", e.Operation), e.Time, e.Engine, marks...)
			facts := factSheet{table: render.Table{Indent: "  "}}
			if e.Operation != table.OpReplace {
				facts.add("Rows", new(countsText([]int64{e.AddedRows, e.RemovedRows, e.Deletes}, "written", "in removed files", "in delete files")))
			}
			facts.add("Files", new(countsText([]int64{e.AddedFiles, e.RemovedFiles}, "added", "removed")))
			for i, text := range e.Schema {
				facts.add([]string{"Schema", ""}[min(i, 1)], &text)
			}
			if out.Table(&facts.table); e.ParentExpired {
				out.Printf("  %s\n", render.Dim.On("The snapshots before this one have expired."))
			}
		}
	})
}

// countsText is "3 added, 1 removed", without the counts that are zero.
func countsText(counts []int64, labels ...string) string {
	var parts []string
	for i, count := range counts {
		if count > 0 {
			parts = append(parts, render.Number(count)+" "+labels[i])
		}
	}
	return strings.Join(parts, ", ")
}
