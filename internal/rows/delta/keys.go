package delta

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/firn/firn/internal/disk/spool"
	"github.com/firn/firn/internal/iceberg/columns"
)

// Keys finds the null and repeated keys among rows, in bounded memory. It is safe for concurrent use.
type Keys struct {
	// Schema has the columns that a batch needs.
	Schema *arrow.Schema
	paths  []columns.Path

	mu      sync.Mutex
	records *spool.Buckets // a hash, and the place of an owner
	owners  []Owner
	places  map[Owner]uint64
	nulls   map[NullKey]int64
}

// Owner says which asset a row belongs to.
type Owner struct {
	// Asset is an id, or empty for a row of another engine.
	Asset string
	// Stored marks rows that are in the table already. Two of those with the same key are not reported.
	Stored bool
}

// NullKey is a column of the key in which an asset has nulls.
type NullKey struct{ Asset, Column string }

// RepeatedKey is a key that two rows have.
type RepeatedKey struct {
	// Assets are those of the two rows. The second row is not [Owner.Stored].
	Assets [2]string
	// Value, once [Keys.Spell] has seen it, is the key as a condition, such as id = 7.
	Value string
	hash  Hash
}

const keyBuckets = 512

// NewKeys takes the key's field ids, and a schema that has them. Close the result.
func NewKeys(schema *arrow.Schema, ids []int, memory int64) *Keys {
	k := &Keys{records: spool.NewBuckets(3, memory), places: map[Owner]uint64{}, nulls: map[NullKey]int64{}}
	k.Schema = arrow.NewSchema(Only(schema.Fields(), Set(ids...)), nil)
	for _, id := range ids {
		k.paths = append(k.paths, columns.PathTo(k.Schema.Fields(), id))
	}
	return k
}

// Set returns a set of field ids.
func Set(ids ...int) map[int]bool {
	set := make(map[int]bool, len(ids))
	for _, id := range ids {
		set[id] = true
	}
	return set
}

// Close deletes the temporary files.
func (k *Keys) Close() { k.records.Close() }

func (k *Keys) hash(batch arrow.RecordBatch) (arrow.RecordBatch, []Hash, error) {
	batch, err := columns.Conform(batch, k.Schema, columns.ByID)
	if err != nil {
		return nil, nil, err
	}
	return batch, Rows(batch), nil
}

// Add takes rows.
func (k *Keys) Add(batch arrow.RecordBatch, ownerOf func(row int) Owner) error {
	batch, hashes, err := k.hash(batch)
	if err != nil {
		return err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	keyless := make([]bool, len(hashes))
	for _, path := range k.paths {
		_, present := path.Values(batch)
		for row, is := range present {
			if keyless[row] = keyless[row] || !is; !is && !ownerOf(row).Stored {
				k.nulls[NullKey{strings.Clone(ownerOf(row).Asset), nameOf(path)}]++
			}
		}
	}
	var place uint64
	for row, hash := range hashes {
		if keyless[row] {
			continue
		}
		if owner := ownerOf(row); len(k.owners) == 0 || k.owners[place] != owner {
			place = k.placeOf(owner)
		}
		if err := k.records.Add(int(hash[0]%keyBuckets), []uint64{hash[0], hash[1], place}); err != nil {
			return err
		}
	}
	return nil
}

func (k *Keys) placeOf(owner Owner) uint64 {
	place, known := k.places[owner]
	if !known {
		owner.Asset = strings.Clone(owner.Asset) // or it would pin its batch
		place, k.owners = uint64(len(k.owners)), append(k.owners, owner)
		k.places[owner] = place
	}
	return place
}

func nameOf(path columns.Path) string {
	names := make([]string, len(path))
	for i, field := range path {
		names[i] = field.Name
	}
	return strings.Join(names, ".")
}

// Nulls yields how many nulls each asset has in each column of the key, in order.
func (k *Keys) Nulls(yield func(NullKey, int64) bool) {
	order := func(a, b NullKey) int { return cmp.Or(cmp.Compare(a.Asset, b.Asset), cmp.Compare(a.Column, b.Column)) }
	for _, null := range slices.SortedFunc(maps.Keys(k.nulls), order) {
		if !yield(null, k.nulls[null]) {
			return
		}
	}
}

// Repeats returns up to so many of the repeated keys, and how many there are.
func (k *Keys) Repeats(ctx context.Context, most int) (some []RepeatedKey, total int64, err error) {
	type holder struct {
		place    uint32
		repeated bool
	}
	seen := map[Hash]holder{}
	for bucket := 0; bucket < keyBuckets && err == nil; bucket++ {
		clear(seen)
		found := len(some)
		err = cmp.Or(ctx.Err(), k.records.Each(bucket, func(record []uint64) {
			hash := Hash(record)
			first, known := seen[hash]
			if !known {
				seen[hash] = holder{place: uint32(record[2])}
				return
			}
			a, b := k.owners[first.place], k.owners[record[2]]
			if first.repeated || a.Stored && b.Stored {
				return
			}
			if b.Stored {
				a, b = b, a
			}
			if seen[hash], total = (holder{repeated: true}), total+1; found < most {
				some = append(some, RepeatedKey{Assets: [2]string{a.Asset, b.Asset}, hash: hash})
			}
		}))
	}
	slices.SortFunc(some, func(a, b RepeatedKey) int { return cmp.Compare(a.hash[0], b.hash[0]) })
	return some[:min(len(some), most)], total, err
}

// Spell sets the Value of each repeated key that occurs in a batch.
func (k *Keys) Spell(batch arrow.RecordBatch, repeats []RepeatedKey) error {
	batch, hashes, err := k.hash(batch)
	k.mu.Lock()
	defer k.mu.Unlock()
	for i := range repeats {
		row := slices.Index(hashes, repeats[i].hash)
		if row < 0 {
			continue
		}
		var terms []string
		for _, path := range k.paths {
			values, _ := path.Values(batch)
			terms = append(terms, fmt.Sprintf("%s = %.80s", nameOf(path), columns.AppendJSON(nil, values, row)))
		}
		repeats[i].Value = strings.Join(terms, " and ")
	}
	return err
}
