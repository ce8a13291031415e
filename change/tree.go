package change

import (
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/iceberg/schematree"
)

type node = schematree.Field

func emptyTree() *node { return schematree.Root[struct{}]() }

func nodeOf(field iceberg.NestedField, parent *node) *node { return schematree.New(field, parent) }

func pathOf(n *node) Path { return n.Names() }

func setOf(ids ...[]int) map[int]bool {
	set := map[int]bool{}
	for _, id := range slices.Concat(ids...) {
		set[id] = true
	}
	return set
}
