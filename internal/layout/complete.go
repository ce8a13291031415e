package layout

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/iceberg-go"

	"github.com/firn/firn/internal/format/parquet/leaf"
	"github.com/firn/firn/internal/format/parquet/pq"
	"github.com/firn/firn/internal/iceberg/columns"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/rows/delta"
)

// completion turns the sorter's columns into the table's. The table also has derived and retired columns, and may have
// the members of its structs in another order.
type completion struct {
	*Sorter
	table       *schema.Schema
	compression pq.Compression
	roundBoxes  bool
	// from has, for each of the table's columns, its position among the sorter's, or -1.
	from []int
	// fills compute the columns that the sorter does not have.
	fills []func(made []leaf.Column, rows groupRows)
}

// groupRows is what the columns that the sorter lacks are worked out from.
type groupRows struct {
	key       string
	positions []uint64
	held      []leaf.Column
}

func (s *Sorter) newCompletion(whole *iceberg.Schema, to Target) (*completion, error) {
	compression, err := lake.DataCompression(to.Meta)
	if err != nil {
		return nil, err
	}
	table, err := pq.Schema(columns.ArrowSchema(whole))
	if err != nil {
		return nil, err
	}
	held, shapes := map[string]int{}, leaf.NewColumns(s.stored)
	for i := range shapes {
		held[identity(s.stored.Column(i).SchemaNode())] = i
	}
	hashes := len(shapes)
	held[strconv.Itoa(delta.HashField.ID)], shapes = hashes, append(shapes, newHashColumn())
	c, at := &completion{Sorter: s, table: table, compression: compression, roundBoxes: lake.IsOnObjectStore(to.Meta)}, map[int]int{}
	// within has, for each group of the table's schema, one of the sorter's columns inside it.
	// The root always has one: that of the hashes.
	within := map[schema.Node]int{table.Root(): hashes}
	for i, shape := range leaf.NewColumns(table) {
		node := table.Column(i).SchemaNode()
		from, isHeld := held[identity(node)]
		if !isHeld {
			c.from, at[int(node.FieldID())] = append(c.from, -1), i
			continue
		}
		if have := shapes[from]; have.Literal != shape.Literal || have.Literals.Width != shape.Literals.Width {
			return nil, fmt.Errorf("column %q was read as another type than the table's", table.Column(i).Path())
		}
		for c.from, node = append(c.from, from), node.Parent(); node != nil; node = node.Parent() {
			within[node] = from
		}
	}
	derived := c.derive(to.Derived, at)
	for i, from := range c.from {
		if from < 0 && !slices.Contains(derived, i) {
			c.fillWithNulls(i, within)
		}
	}
	return c, nil
}

// identity is a field's id or, for the parts of a variant, which have none, their path from one.
func identity(node schema.Node) string {
	if node.FieldID() >= 0 || node.Parent() == nil {
		return strconv.Itoa(int(node.FieldID()))
	}
	return identity(node.Parent()) + "." + node.Name()
}

// encode makes a group into a row group of the table, and releases it.
func (c *completion) encode(g *group, key string) (*pq.Group, error) {
	defer g.release()
	u := c.unpack(g)
	defer c.unpacked.Put(u)
	if u.made == nil {
		u.made = leaf.NewColumns(c.table)
	}
	for _, fill := range c.fills {
		fill(u.made, groupRows{key, g.positions, u.held})
	}
	for i, from := range c.from {
		if from >= 0 {
			u.made[i] = u.held[from]
		}
	}
	return pq.EncodeColumns(c.table, u.made, len(g.records), c.compression)
}

// fillWithNulls fills a column with nulls. It copies the levels of the enclosing struct or list from a sibling column.
func (c *completion) fillWithNulls(column int, within map[schema.Node]int) {
	node := c.table.Column(column).SchemaNode().Parent()
	sibling, found := within[node]
	for ; !found; sibling, found = within[node] {
		node = node.Parent()
	}
	var definition uint16
	var repetition uint8
	for ; node.Parent() != nil; node = node.Parent() {
		if node.RepetitionType() != parquet.Repetitions.Required {
			definition++
		}
		if node.RepetitionType() == parquet.Repetitions.Repeated {
			repetition++
		}
	}
	c.fills = append(c.fills, func(made []leaf.Column, rows groupRows) {
		to, from := &made[column], &rows.held[sibling]
		to.Reset()
		for i, tag := range from.Tags {
			level := uint8(0)
			if from.Repeated {
				level = from.Repetition[i]
			}
			if level <= repetition {
				to.Tags, to.Repetition = append(to.Tags, min(tag, definition)), append(to.Repetition, level)
			}
		}
	})
}
