package ingest

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/history"
)

// conform applies the remaining differences from a contract that change no value, and refuses the add if others
// remain. It ignores partitioning, sort order and properties, which migrations set. A preview does not check the rows,
// so it refuses nothing and makes no column required.
func (e *evolution) conform(whole *change.Contract, preview bool) error {
	contract := columnsOf(whole)
	hidden := e.record.Derived.IDs()
	diff, err := change.DiffTable(e.Shape, contract, change.Options{Hidden: hidden, AllowDots: true})
	if err != nil {
		return err
	}
	// The rows of the files are checked for nulls as they are read; those that stay cannot be.
	rowsStay := e.record.Foreign || slices.ContainsFunc(slices.Collect(maps.Values(e.record.Assets)), func(a history.Asset) bool { return a.Rows > 0 })
	for _, c := range diff.Changes {
		switch c := c.(type) {
		case change.ChangeType, change.SetDoc, change.SetIdentifierFields:
		case change.SetNullable:
			if (rowsStay || preview) && !c.Nullable {
				continue
			}
		default:
			continue
		}
		if applied, err := e.change(c); err == nil { // what cannot be done is reported below
			e.describe(applied)
		}
	}
	if preview {
		return nil
	}
	problems, err := contract.Check(e.Shape, hidden...)
	if err != nil {
		return err
	}
	var keys []string
	for _, b := range e.Bindings {
		keys = append(keys, b.Key)
		for _, wanted := range contract.Columns {
			c := e.root.Member(func(c *column) bool { return c.Name == wanted.Name })
			if _, has := b.names[c]; wanted.Required && c != nil && !has && !slices.Contains(b.untyped, c) {
				problems = append(problems, fmt.Sprintf("%s lacks the required column %s", b.Key, wanted.Name))
			}
		}
	}
	if len(problems) > 0 {
		return ContractError(keys, problems)
	}
	return nil
}

// columnsOf returns a contract without the parts that only migrations apply.
func columnsOf(whole *change.Contract) *change.Contract {
	return &change.Contract{Strict: whole.Strict, Columns: whole.Columns, IdentifierFields: whole.IdentifierFields}
}

// ContractError says how the files with these keys break the contract.
func ContractError(keys, problems []string) error {
	return fmt.Errorf("%w: %s does not fit the collection's contract:\n  %s\nChange the file or the contract",
		history.ErrIncompatible, strings.Join(keys, ", "), strings.Join(problems, "\n  "))
}
