package lake

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/puffin"
	"github.com/google/uuid"
	"github.com/twmb/avro/ocf"

	"github.com/firn/firn/internal/iceberg/storage"
)

// relocation rewrites, under new names, every file of one table that names other files. It edits
// them as plain JSON and Avro, so that whatever else another engine put in them stays.
type relocation struct {
	from, to string
	store    storage.LocalStore
	done     map[string]rewritten // by old location
	// written and replaced are the files to delete if the repair fails, and if it succeeds.
	written, replaced []string
}

type rewritten struct {
	location string
	size     int64
}

type object = map[string]any

// moved returns where a file is now.
func (r *relocation) moved(location string) string {
	if name, inside := storage.Within(r.from, location); inside {
		return storage.Join(r.to, name)
	}
	return location
}

func (r *relocation) move(o object, key string) {
	if location, ok := o[key].(string); ok {
		o[key] = r.moved(location)
	}
}

func objects(list any) (found []object) {
	items, _ := list.([]any)
	for _, item := range items {
		if o, ok := item.(object); ok {
			found = append(found, o)
		}
	}
	return found
}

// rewrite makes an edited copy of a file, once. A file outside the warehouse is not ours to change.
func (r *relocation) rewrite(ctx context.Context, old string, edit func([]byte) ([]byte, error)) (rewritten, error) {
	if done, ok := r.done[old]; ok {
		return done, nil
	}
	here := r.moved(old)
	if _, inside := storage.Within(r.to, here); !inside {
		return rewritten{}, fmt.Errorf("%s is outside the warehouse, so it cannot be rewritten; put the folder back where it was", old)
	}
	data, err := storage.ReadFile(ctx, r.store, here)
	if errors.Is(err, fs.ErrNotExist) {
		return rewritten{}, fmt.Errorf("%w; copy the whole warehouse along with the catalog", err)
	}
	if err == nil {
		data, err = edit(data)
	}
	if err != nil {
		return rewritten{}, fmt.Errorf("%s: %w", here, err)
	}
	// The start of a name is kept, because it numbers metadata files.
	folder, name := path.Split(here)
	start, _, _ := strings.Cut(name, "-")
	extension := path.Ext(name)
	if extension == ".json" || extension == ".gz" {
		extension = ".metadata.json"
	}
	next := rewritten{folder + start + "-" + uuid.NewString() + extension, int64(len(data))}
	r.done[old], r.written, r.replaced = next, append(r.written, next.location), append(r.replaced, here)
	return next, storage.WriteFile(ctx, r.store, next.location, data)
}

func (r *relocation) remove(ctx context.Context, locations []string) {
	for _, location := range locations {
		if _, inside := storage.Within(r.to, location); inside {
			_ = r.store.Remove(ctx, location) // prune clears what is left
		}
	}
}

func (r *relocation) metadata(ctx context.Context, location string) (string, error) {
	next, err := r.rewrite(ctx, location, func(data []byte) (_ []byte, err error) {
		if data, err = unzipMetadata(location, data); err != nil {
			return nil, err
		}
		var meta object
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber() // snapshot ids do not fit a float
		if err := decoder.Decode(&meta); err != nil {
			return nil, err
		}
		r.move(meta, "location")
		properties, _ := meta["properties"].(object)
		for key := range properties {
			r.move(properties, key)
		}
		for _, file := range slices.Concat(objects(meta["statistics"]), objects(meta["partition-statistics"])) {
			r.move(file, "statistics-path")
		}
		for _, entry := range objects(meta["metadata-log"]) { // they name the old place throughout
			r.replaced = append(r.replaced, r.moved(fmt.Sprint(entry["metadata-file"])))
		}
		meta["metadata-log"] = []any{}
		for _, snapshot := range objects(meta["snapshots"]) {
			list, err := r.rewrite(ctx, fmt.Sprint(snapshot["manifest-list"]), editAvro(func(manifest object) error { return r.manifest(ctx, manifest) }))
			if err != nil {
				return nil, err
			}
			snapshot["manifest-list"] = list.location
		}
		return json.Marshal(meta)
	})
	return next.location, err
}

func (r *relocation) manifest(ctx context.Context, listed object) error {
	next, err := r.rewrite(ctx, fmt.Sprint(listed["manifest_path"]), editAvro(func(entry object) error {
		file, _ := entry["data_file"].(object)
		r.move(file, "referenced_data_file")
		// Position deletes and deletion vectors name their data files. A deleted entry's file may be gone.
		if file["content"] != int32(iceberg.EntryContentPosDeletes) || entry["status"] == int32(iceberg.EntryStatusDELETED) {
			r.move(file, "file_path")
			return nil
		}
		next, err := r.rewrite(ctx, fmt.Sprint(file["file_path"]), func(data []byte) ([]byte, error) {
			switch format := file["file_format"]; format {
			case string(iceberg.ParquetFile):
				return r.positionDeletes(ctx, data)
			case string(iceberg.PuffinFile):
				return r.vectors(data)
			default:
				return nil, fmt.Errorf("it names data files, and Firn cannot rewrite %s files; put the folder back where it was", format)
			}
		})
		file["file_path"], file["file_size_in_bytes"], file["split_offsets"], file["column_sizes"] = next.location, next.size, nil, nil
		file["lower_bounds"], file["upper_bounds"] = r.movedBounds(file["lower_bounds"]), r.movedBounds(file["upper_bounds"])
		return err
	}))
	listed["manifest_path"], listed["manifest_length"] = next.location, next.size
	return err
}

// movedBounds keeps the bound of the data files' paths, if it is a whole path.
func (r *relocation) movedBounds(bounds any) any {
	for _, bound := range objects(bounds) {
		if value, _ := bound["value"].([]byte); r.moved(string(value)) != string(value) {
			bound["value"] = []byte(r.moved(string(value)))
			return []any{bound}
		}
	}
	return nil
}

func (r *relocation) positionDeletes(ctx context.Context, data []byte) ([]byte, error) {
	deletes, err := pqarrow.ReadTable(ctx, bytes.NewReader(data), nil, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	fields := deletes.Schema().Fields()
	fields[0].Type = arrow.BinaryTypes.String // file_path, by the spec
	schema := arrow.NewSchema(fields, nil)
	w, err := pqarrow.NewFileWriter(schema, &out, nil, pqarrow.DefaultWriterProps())
	if err != nil {
		return nil, err
	}
	for batches := array.NewTableReader(deletes, 1<<16); batches.Next(); {
		columns, paths := slices.Clone(batches.RecordBatch().Columns()), array.NewStringBuilder(memory.DefaultAllocator)
		for row := range columns[0].Len() {
			paths.Append(r.moved(columns[0].ValueStr(row)))
		}
		columns[0] = paths.NewArray()
		if err := w.Write(array.NewRecordBatch(schema, columns, int64(columns[0].Len()))); err != nil {
			return nil, err
		}
	}
	err = w.Close()
	return out.Bytes(), err
}

// vectors replaces only the footer of a Puffin file, because manifests hold the offsets of its vectors.
func (r *relocation) vectors(data []byte) ([]byte, error) {
	const magic, trailer, dataFileKey = "PFA1", 12, "referenced-data-file" // the trailer is the footer's size, flags and magic
	in, err := puffin.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	footer := puffin.Footer{Blobs: in.Blobs(), Properties: in.Properties()}
	for _, blob := range footer.Blobs {
		if location, ok := blob.Properties[dataFileKey]; ok {
			blob.Properties[dataFileKey] = r.moved(location)
		}
	}
	payload, err := json.Marshal(footer)
	start := len(data) - trailer - int(binary.LittleEndian.Uint32(data[len(data)-trailer:]))
	return slices.Concat(data[:start], payload, binary.LittleEndian.AppendUint32(nil, uint32(len(payload))), make([]byte, 4), []byte(magic)), err
}

// editAvro applies an edit to each record of an Avro file.
func editAvro(edit func(object) error) func([]byte) ([]byte, error) {
	return func(data []byte) ([]byte, error) {
		in, err := ocf.NewReader(bytes.NewReader(data))
		if err != nil {
			return nil, err
		}
		defer in.Close()
		header := maps.Clone(in.Metadata())
		schema := string(header["avro.schema"])
		maps.DeleteFunc(header, func(key string, _ []byte) bool { return strings.HasPrefix(key, "avro.") })
		var edited bytes.Buffer
		out, err := ocf.NewWriter(&edited, in.Schema(), ocf.WithSchema(schema), ocf.WithMetadata(header), ocf.WithCodec(ocf.DeflateCodec(-1)))
		for err == nil {
			var record object
			if err = in.Decode(&record); errors.Is(err, io.EOF) {
				err = out.Close()
				return edited.Bytes(), err
			}
			if err == nil {
				err = edit(record)
			}
			if err == nil {
				err = out.Encode(record)
			}
		}
		return nil, err
	}
}
