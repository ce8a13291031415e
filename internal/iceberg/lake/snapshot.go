package lake

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/scan"
	"github.com/firn/firn/internal/iceberg/storage"
)

// SnapshotChange is what a new snapshot does to the files of the current one. It may be empty.
type SnapshotChange struct {
	Add []iceberg.DataFile
	// Remove holds the locations of live data or delete files. Deletes that are left with no data file
	// go too. A deletion vector is never named: it goes with its data file, or when Add holds another for it.
	Remove  []string
	Summary map[string]string
	// Complete, if set, may add to the summary once the snapshot's manifests can be read.
	Complete func(*table.Snapshot) error

	// Replace says that no row changes. Such a snapshot also merges [SmallManifests], and drops deletes that apply to nothing.
	Replace bool
	// Sequence, if set, is the data sequence number of the added files, in place of the new snapshot's.
	Sequence *int64
	// Manifests may hold some of the current snapshot's.
	Manifests ManifestCache
}

// AddSnapshot writes the manifests of a new snapshot under the staged schema, and makes it current.
func (t *Txn) AddSnapshot(ctx context.Context, change SnapshotChange) (*table.Snapshot, error) {
	store, err := t.Store(ctx)
	if err != nil {
		return nil, err
	}
	meta := t.Metadata()
	parent, schemaID := meta.CurrentSnapshot(), meta.CurrentSchema().ID
	snapshot := &table.Snapshot{SnapshotID: rand.Int64N(1<<63-1) + 1, SchemaID: &schemaID, TimestampMs: time.Now().UnixMilli()}
	if meta.Version() > 1 {
		snapshot.SequenceNumber = meta.LastSequenceNumber() + 1
	}
	if parent != nil {
		snapshot.ParentSnapshotID = &parent.SnapshotID
		// Portolan orders versions by time, so a slow clock must not put this one first.
		snapshot.TimestampMs = max(snapshot.TimestampMs, parent.TimestampMs+1)
	}
	kept, drafts, removed, err := planManifests(ctx, store, meta, parent, change)
	if err != nil {
		return nil, err
	}
	var files []iceberg.ManifestFile
	for _, draft := range drafts {
		for len(draft.added)+len(draft.existing)+len(draft.deleted) > 0 {
			file, err := t.writeManifest(ctx, snapshot.SnapshotID, change.Sequence, draft)
			if err != nil {
				return nil, err
			}
			files = append(files, file)
		}
	}
	files = append(files, kept...)
	if err := t.writeManifestList(ctx, snapshot, files); err != nil {
		return nil, err
	}
	if snapshot.Summary = summarize(parent, files, change, removed); change.Replace {
		snapshot.Summary.Operation = table.OpReplace
	}
	if change.Complete != nil {
		if err := change.Complete(snapshot); err != nil {
			return nil, err
		}
	}
	t.snapshot = &snapshot.SnapshotID
	return snapshot, t.Apply(table.NewAddSnapshotUpdate(snapshot), t.moveHead(snapshot))
}

// draft is a manifest to be written.
type draft struct {
	specID            int32
	content           iceberg.ManifestContent
	added             []iceberg.DataFile
	existing, deleted []iceberg.ManifestEntry
}

// planManifests says which of the parent's manifests stay as they are, and what replaces the others.
func planManifests(ctx context.Context, store storage.Store, meta table.Metadata, parent *table.Snapshot, change SnapshotChange) (kept []iceberg.ManifestFile, drafts []*draft, removed []iceberg.DataFile, err error) {
	files, err := scan.ManifestFiles(ctx, store, parent)
	if err != nil {
		return nil, nil, nil, err
	}
	files = slices.DeleteFunc(files, func(f iceberg.ManifestFile) bool { return !f.HasAddedFiles() && !f.HasExistingFiles() })
	draftFor := func(specID int32, content iceberg.ManifestContent) *draft {
		i := slices.IndexFunc(drafts, func(d *draft) bool { return d.specID == specID && d.content == content })
		if i < 0 {
			i, drafts = len(drafts), append(drafts, &draft{specID: specID, content: content})
		}
		return drafts[i]
	}
	for _, file := range change.Add {
		content := iceberg.ManifestContentDeletes
		if file.ContentType() == iceberg.EntryContentData {
			content = iceberg.ManifestContentData
		}
		d := draftFor(file.SpecID(), content)
		d.added = append(d.added, file)
	}

	merge := crowdedManifests(files)
	if change.Replace {
		for _, file := range SmallManifests(meta, files) {
			merge[file.FilePath()] = true
		}
	}
	var toRead []iceberg.ManifestFile
	removes := change.removes()
	for _, file := range files {
		if removes || merge[file.FilePath()] {
			toRead = append(toRead, file)
		} else {
			kept = append(kept, file)
		}
	}
	manifests, err := change.Manifests.Read(ctx, store, toRead)
	if err != nil {
		return nil, nil, nil, err
	}
	leaving, err := removedEntries(meta, manifests, change)
	if err != nil {
		return nil, nil, nil, err
	}
	goes := func(e iceberg.ManifestEntry) bool { return leaving[e] }
	for _, manifest := range manifests {
		if !merge[manifest.File.FilePath()] && !slices.ContainsFunc(manifest.Entries, goes) {
			kept = append(kept, manifest.File)
			continue
		}
		d := draftFor(manifest.File.PartitionSpecID(), manifest.File.ManifestContent())
		for _, entry := range manifest.Entries {
			if goes(entry) {
				d.deleted, removed = append(d.deleted, entry), append(removed, entry.DataFile())
			} else {
				d.existing = append(d.existing, entry)
			}
		}
	}
	return kept, drafts, removed, nil
}

// crowdedManifests picks the manifests to merge: those of one size class, once it has eight.
// A snapshot then has few manifests, and an entry is rewritten a logarithmic number of times.
func crowdedManifests(files []iceberg.ManifestFile) map[string]bool {
	const crowd, fullSize = 8, 4 << 20
	type class struct {
		specID  int32
		content iceberg.ManifestContent
		size    int
	}
	classes := map[class][]string{}
	for _, file := range files {
		if file.Length() < fullSize {
			entries := uint32(file.AddedDataFiles() + file.ExistingDataFiles())
			key := class{file.PartitionSpecID(), file.ManifestContent(), (bits.Len32(entries) + 2) / 3}
			classes[key] = append(classes[key], file.FilePath())
		}
	}
	merge := map[string]bool{}
	for _, locations := range classes {
		if len(locations) >= crowd {
			for _, location := range locations {
				merge[location] = true
			}
		}
	}
	return merge
}

// writeManifest takes entries from a draft until the manifest has the table's target size.
func (t *Txn) writeManifest(ctx context.Context, snapshotID int64, sequence *int64, d *draft) (iceberg.ManifestFile, error) {
	spec := t.staged.PartitionSpecByID(int(d.specID))
	if spec == nil {
		return nil, fmt.Errorf("table %s has no partition spec %d", dotted(t.ident), d.specID)
	}
	schema := t.Metadata().CurrentSchema()
	if err := CheckWritable(*spec, schema); err != nil {
		return nil, err
	}
	var out bytes.Buffer
	w, err := iceberg.NewManifestWriter(t.staged.Version(), &out, withAvroNames(*spec), schema, snapshotID, iceberg.WithManifestWriterContent(d.content))
	if err != nil {
		return nil, err
	}
	target, header := manifestTargetSize(t.staged), out.Len()
	for full := false; !full; full = out.Len() > max(target, header) {
		if len(d.added) > 0 {
			err, d.added = w.Add(iceberg.NewManifestEntry(iceberg.EntryStatusADDED, &snapshotID, sequence, nil, d.added[0])), d.added[1:]
		} else if len(d.existing) > 0 {
			err, d.existing = w.Existing(d.existing[0]), d.existing[1:]
		} else if len(d.deleted) > 0 {
			err, d.deleted = w.Delete(d.deleted[0]), d.deleted[1:]
		} else {
			break
		}
		if err != nil {
			return nil, err
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	location := metadataLocation(t.staged, t.fileID()+"-m0.avro")
	if err := t.WriteFile(ctx, location, out.Bytes()); err != nil {
		return nil, err
	}
	file, err := w.ToManifestFile(location, int64(out.Len()))
	if err != nil {
		return nil, err
	}
	return withEmptyBounds(file), nil
}

// withEmptyBounds mends the entry of a new manifest, in which iceberg-go gives an empty string a null bound. Readers
// take that to mean that all of the manifest's values are null, and skip it.
func withEmptyBounds(f iceberg.ManifestFile) iceberg.ManifestFile {
	summaries := f.Partitions()
	for _, summary := range summaries {
		for _, bound := range []*[]byte{summary.LowerBound, summary.UpperBound} {
			if bound != nil && *bound == nil {
				*bound = []byte{}
			}
		}
	}
	return iceberg.NewManifestFile(f.Version(), f.FilePath(), f.Length(), f.PartitionSpecID(), f.SnapshotID()).
		Content(f.ManifestContent()).SequenceNum(f.SequenceNum(), f.MinSequenceNum()).Partitions(summaries).
		AddedFiles(f.AddedDataFiles()).ExistingFiles(f.ExistingDataFiles()).DeletedFiles(f.DeletedDataFiles()).
		AddedRows(f.AddedRows()).ExistingRows(f.ExistingRows()).DeletedRows(f.DeletedRows()).Build()
}

// CheckWritable refuses a spec for which iceberg-go would give two partition fields one Avro type name.
// It then fails, or writes a manifest that PyIceberg cannot read.
func CheckWritable(spec iceberg.PartitionSpec, schema *iceberg.Schema) error {
	first := map[string]string{}
	for _, field := range spec.PartitionType(schema).FieldList {
		var kind string
		switch field.Type.(type) {
		case iceberg.DecimalType:
			kind = "decimal"
		case iceberg.FixedType, iceberg.UUIDType:
			kind = field.Type.String()
		default:
			continue
		}
		if other, ok := first[kind]; ok {
			return fmt.Errorf("partition fields %s and %s are both %s, and Firn cannot write files under such a spec; change the rows with a query engine", other, field.Name, kind)
		}
		first[kind] = field.Name
	}
	return nil
}

// withAvroNames escapes partition field names as Java does, which iceberg-go leaves undone.
// Readers find the fields by id.
func withAvroNames(spec iceberg.PartitionSpec) iceberg.PartitionSpec {
	var fields []iceberg.PartitionField
	for _, field := range spec.Fields() {
		var name strings.Builder
		for i, r := range field.Name {
			switch digit := r >= '0' && r <= '9'; {
			case digit && i == 0:
				fmt.Fprintf(&name, "_%c", r)
			case digit, r == '_', r >= 'a' && r <= 'z', r >= 'A' && r <= 'Z':
				name.WriteRune(r)
			default:
				fmt.Fprintf(&name, "_x%X", r)
			}
		}
		field.Name = name.String()
		fields = append(fields, field)
	}
	return iceberg.NewPartitionSpecID(spec.ID(), fields...)
}

func (t *Txn) writeManifestList(ctx context.Context, snapshot *table.Snapshot, files []iceberg.ManifestFile) error {
	var out bytes.Buffer
	firstRowID := t.staged.NextRowID()
	if err := iceberg.WriteManifestList(t.staged.Version(), &out, snapshot.SnapshotID, snapshot.ParentSnapshotID, &snapshot.SequenceNumber, firstRowID, files); err != nil {
		return err
	}
	if t.staged.Version() >= 3 {
		var rows int64
		for _, file := range files {
			if file.ManifestContent() == iceberg.ManifestContentData && file.FirstRowID() == nil {
				rows += file.AddedRows() + file.ExistingRows()
			}
		}
		snapshot.FirstRowID, snapshot.AddedRows = &firstRowID, &rows
	}
	snapshot.ManifestList = metadataLocation(t.staged, fmt.Sprintf("snap-%d-0-%s.avro", snapshot.SnapshotID, t.fileID()))
	return t.WriteFile(ctx, snapshot.ManifestList, out.Bytes())
}

// summarize writes the counts that other engines expect, and carry forward, in a summary.
func summarize(parent *table.Snapshot, manifests []iceberg.ManifestFile, change SnapshotChange, removed []iceberg.DataFile) *table.Summary {
	counts := map[string]int64{"total-data-files": 0, "total-delete-files": 0, "total-records": 0}
	carried := []string{"total-files-size", "total-position-deletes", "total-equality-deletes"}
	for _, manifest := range manifests {
		live := int64(manifest.AddedDataFiles() + manifest.ExistingDataFiles())
		if manifest.ManifestContent() == iceberg.ManifestContentDeletes {
			counts["total-delete-files"] += live
		} else {
			counts["total-data-files"] += live
			counts["total-records"] += manifest.AddedRows() + manifest.ExistingRows()
		}
	}
	for _, file := range change.Add {
		counts["added-files-size"] += file.FileSizeBytes()
		counts["total-files-size"] += file.FileSizeBytes()
		if file.ContentType() == iceberg.EntryContentData {
			counts["added-data-files"]++
			counts["added-records"] += file.Count()
		} else {
			counts["added-delete-files"]++
			counts["added-position-deletes"] += file.Count()
			counts["total-position-deletes"] += file.Count()
		}
	}
	for _, file := range removed {
		counts["removed-files-size"] += file.FileSizeBytes()
		counts["total-files-size"] -= file.FileSizeBytes()
		switch file.ContentType() {
		case iceberg.EntryContentData:
			counts["deleted-data-files"]++
			counts["deleted-records"] += file.Count()
		case iceberg.EntryContentPosDeletes:
			counts["removed-delete-files"]++
			counts["total-position-deletes"] -= file.Count()
		case iceberg.EntryContentEqDeletes:
			counts["removed-delete-files"]++
			counts["total-equality-deletes"] -= file.Count()
		}
	}
	for _, key := range carried {
		before, known := int64(0), true
		if parent != nil {
			before, known = SummaryCount(parent, key)
		}
		if counts[key] += before; !known {
			delete(counts, key)
		}
	}
	summary := &table.Summary{Operation: table.OpOverwrite, Properties: iceberg.Properties{}}
	if len(removed) == 0 && counts["added-delete-files"] == 0 {
		summary.Operation = table.OpAppend
	} else if counts["added-data-files"] == 0 {
		summary.Operation = table.OpDelete
	}
	for key, count := range counts {
		summary.Properties[key] = strconv.FormatInt(count, 10)
	}
	maps.Copy(summary.Properties, change.Summary)
	return summary
}

// SummaryCount returns a number from a snapshot's summary, if it is there.
func SummaryCount(snapshot *table.Snapshot, key string) (int64, bool) {
	if snapshot == nil || snapshot.Summary == nil {
		return 0, false
	}
	count, err := strconv.ParseInt(snapshot.Summary.Properties[key], 10, 64)
	return count, err == nil
}
