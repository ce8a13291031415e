package history

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/storage"
)

// inlinePrefix starts a record name that is a data URL, and so contains the record itself.
const inlinePrefix = "data:application/gzip;base64,"

var errDamaged = errors.New("damaged")

// isLost reports whether reading one of Firn's own files failed in a way that trying again cannot mend.
func isLost(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, errDamaged) }

// readRecord returns the record of a version's snapshot, from its backup if its file is lost.
func readRecord(ctx context.Context, store storage.Store, meta table.Metadata, snapshot *table.Snapshot) (*Record, error) {
	r, err := readRecordFile(ctx, store, meta, snapshot)
	if !isLost(err) {
		return r, err
	}
	b, backupErr := readBackup(meta, snapshot)
	if b == nil || b.Partial {
		return nil, errors.Join(fmt.Errorf("%w; 'firn repair' rebuilds it from the table", err), backupErr)
	}
	if r, err = b.record(); err != nil {
		return nil, err
	}
	return r, r.checkFormat(snapshot)
}

// readRecordFile returns the record that a version's summary names.
func readRecordFile(ctx context.Context, store storage.Store, meta table.Metadata, snapshot *table.Snapshot) (*Record, error) {
	name := summaryOf(snapshot)[recordKey]
	if name == "" {
		return portolanRecord(meta, snapshot)
	}
	r := &Record{}
	err := readJSON(ctx, store, meta, name, r)
	if err := r.checkFormat(snapshot); err != nil {
		return nil, err
	}
	if err == nil && r.Base != "" {
		err = readJSON(ctx, store, meta, r.Base, &r.baseAssets)
	}
	if err != nil {
		return nil, fmt.Errorf("record of version %s: %w", NumberOf(snapshot), err)
	}
	FillIDs(r.Assets)
	FillIDs(r.baseAssets)
	whole := cloneMap(r.baseAssets)
	maps.Copy(whole, r.Assets)
	for _, key := range r.Removed {
		delete(whole, key)
	}
	r.Assets, r.Removed, r.FromPortolan = whole, nil, r.Portolan
	r.fillNames()
	return r, nil
}

func (r *Record) checkFormat(snapshot *table.Snapshot) error {
	if r.Format > recordFormat {
		return fmt.Errorf("version %s was written by a newer Firn (record format %d): upgrade Firn", NumberOf(snapshot), r.Format)
	}
	return nil
}

// store saves the record as a file, and names it in the summary of its snapshot. If the catalog would delete that file, or
// the bucket refuses it, the record is stored in the summary itself.
func (r *Record) store(ctx context.Context, txn *lake.Txn, summary map[string]string) error {
	if !txn.Limits().NoDelete {
		summary[recordKey] = OwnName(txn.RunTag, "records", ".json.gz")
		if err := r.write(ctx, txn, summary[recordKey]); !errors.Is(err, fs.ErrPermission) {
			r.backUp(summary)
			return err
		}
	}
	r.backedUp, summary[recordKey] = nil, inlinePrefix+encodeInline(r.standalone())
	return nil
}

// standalone returns the record with all its assets listed in it.
func (r *Record) standalone() Record {
	whole := *r
	whole.Base, whole.Removed = "", nil
	return whole
}

// write stores the record under a name. A long asset list is written once, and later versions store only their differences
// from it. A new list is written when those exceed about the square root of its length.
func (r *Record) write(ctx context.Context, txn *lake.Txn, name string) error {
	const shortList = 32
	stored := *r
	stored.Assets = maps.Clone(r.Assets)
	maps.DeleteFunc(stored.Assets, func(key string, asset Asset) bool { return reflect.DeepEqual(asset, r.baseAssets[key]) })
	for _, key := range slices.Sorted(maps.Keys(r.baseAssets)) {
		if _, ok := r.Assets[key]; !ok {
			stored.Removed = append(stored.Removed, key)
		}
	}
	switch differing := len(stored.Assets) + len(stored.Removed); {
	case len(r.Assets) <= shortList:
		stored = r.standalone()
	case differing*differing > 2*len(r.Assets):
		stored.Assets, stored.Base, stored.Removed = map[string]Asset{}, OwnName(txn.RunTag, "records", ".assets.json.gz"), nil
		if err := writeJSON(ctx, txn, stored.Base, r.Assets); err != nil {
			return err
		}
	}
	return writeJSON(ctx, txn, name, stored)
}

// zipJSON encodes a value as [JSONText] does, and compresses it with gzip.
func zipJSON(value any) []byte {
	var out bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed) // the level is valid
	_, _ = zipped.Write([]byte(JSONText(value)))           // writing to a buffer cannot fail
	_ = zipped.Close()
	return out.Bytes()
}

func unzipJSON(data []byte, value any) error {
	unzipped, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return err
	}
	return json.NewDecoder(unzipped).Decode(value)
}

func encodeInline(value any) string { return base64.StdEncoding.EncodeToString(zipJSON(value)) }

func decodeInline(text string, value any) error {
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return err
	}
	return unzipJSON(data, value)
}

func writeJSON(ctx context.Context, txn *lake.Txn, name string, value any) error {
	return txn.WriteFile(ctx, storage.Join(txn.Metadata().Location(), name), zipJSON(value))
}

// locationOf returns the location of the named record. For an inline record, that is the table's location.
func locationOf(meta table.Metadata, name string) string {
	if strings.HasPrefix(name, inlinePrefix) {
		return meta.Location()
	}
	return storage.Join(meta.Location(), name)
}

func readJSON(ctx context.Context, store storage.Store, meta table.Metadata, name string, value any) error {
	if text, inline := strings.CutPrefix(name, inlinePrefix); inline {
		return decodeInline(text, value)
	}
	data, err := storage.ReadFile(ctx, store, locationOf(meta, name))
	if err != nil {
		return err
	}
	if err := unzipJSON(data, value); err != nil {
		return fmt.Errorf("%s is %w: %w", locationOf(meta, name), errDamaged, err)
	}
	return nil
}
