package project

import (
	"context"

	"github.com/apache/iceberg-go/table"

	"github.com/firn/firn/internal/iceberg/lake"
)

// Repair makes a project that was moved or copied use the tables in its new place, as
// [lake.Repair] does, and returns those that needed it.
func (p *Project) Repair(ctx context.Context) ([]table.Identifier, error) {
	cat, err := p.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	return lake.Repair(ctx, cat)
}
