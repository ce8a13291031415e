package migrate_test

import (
	"cmp"
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/change"
	"github.com/firn/firn/internal/fault"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/migrate"
)

func withAndWithoutTransactions(t *testing.T, test func(t *testing.T, wrap func(catalog.Catalog) catalog.Catalog)) {
	t.Run("transactions", func(t *testing.T) { test(t, func(cat catalog.Catalog) catalog.Catalog { return cat }) })
	t.Run("table by table", func(t *testing.T) { test(t, func(cat catalog.Catalog) catalog.Catalog { return tableByTable{cat} }) })
}

// giveLease makes another runner the holder, as taking the lease would.
func (f *fixture) giveLease(expires time.Time) {
	txn := lake.On(f.cat, f.table(historyName))
	_, err := txn.AddSnapshot(f.Context(), lake.SnapshotChange{})
	f.ok(err)
	f.ok(txn.SetProperties(map[string]string{"firn.lease": jsonOf(map[string]any{"token": "t", "who": "other@elsewhere", "pid": 7, "expires": expires})}))
	f.ok(lake.Commit(f.Context(), txn))
}

func TestConcurrentRunnersRunEachMigrationOnce(t *testing.T) {
	withAndWithoutTransactions(t, func(t *testing.T, wrap func(catalog.Catalog) catalog.Catalog) {
		dir := t.TempDir()
		f := fixtureOn(t, sqliteCatalog(t, dir), "sales")
		f.write(1, createOrders, "pass")
		f.addColumns(2, 3, 4, 5)
		var ran atomic.Int32
		var runners errgroup.Group
		for range 4 {
			runner, err := migrate.New(wrap(sqliteCatalog(t, dir)), f.files, "sales")
			f.ok(err)
			runners.Go(func() error {
				results, err := runner.Migrate(t.Context(), "")
				ran.Add(int32(len(results)))
				return err
			})
		}
		f.ok(runners.Wait())
		f.equal(ran.Load(), 5)
		f.equal(f.values(historyName, "version"), `"0001" "0002" "0003" "0004" "0005"`)
	})
}

func TestALiveLeaseIsAwaitedAndALapsedOneTaken(t *testing.T) {
	f := newFixture(t).withOrders("")
	f.addColumns(2)
	f.giveLease(time.Now().Add(time.Hour))
	ctx, cancel := context.WithCancel(t.Context())
	var notice string
	runner, err := migrate.New(f.cat, f.files, "sales", migrate.WithNotices(func(text string) { notice = text; cancel() }))
	f.ok(err)
	_, err = runner.Migrate(ctx, "")
	f.refused(err, context.Canceled, "")
	f.equal(notice, "waiting for the run of other@elsewhere (process 7)")
	f.giveLease(time.Now().Add(-time.Second))
	f.equal(len(f.migrate()), 1)
}

func TestASlowRunKeepsItsLease(t *testing.T) {
	withFakeClock(t, func(t *testing.T) {
		f := newFixture(t).withOrders("")
		defer func() { f.ok(lake.Close(f.cat)) }()
		f.addColumns(2, 3)
		var second errgroup.Group
		var ranSecond []migrate.Result
		slow, err := migrate.New(f.cat, f.files, "sales", migrate.WithResults(func(r migrate.Result) {
			if r.Version == "0002" {
				second.Go(func() (err error) {
					ranSecond, err = f.Migrate(t.Context(), "")
					return err
				})
				time.Sleep(time.Minute)
			}
		}))
		f.ok(err)
		ranFirst, err := slow.Migrate(t.Context(), "")
		f.ok(cmp.Or(second.Wait(), err))
		f.equal([]int{len(ranFirst), len(ranSecond)}, "[2 0]")
	})
}

func TestARunnerThatLostItsLeaseCommitsNothing(t *testing.T) {
	withAndWithoutTransactions(t, func(t *testing.T, wrap func(catalog.Catalog) catalog.Catalog) {
		f := newFixture(t).withOrders("")
		f.addColumns(2, 3)
		runner, err := migrate.New(wrap(f.cat), f.files, "sales", migrate.WithResults(func(migrate.Result) { f.giveLease(time.Now()) }))
		f.ok(err)
		_, err = runner.Migrate(t.Context(), "")
		f.refused(err, migrate.ErrConcurrentRun, "lease")
		f.equal(f.columns("orders"), "id: long not null, amount: double, c2: int")
		f.equal(f.states(), "[applied applied pending]")
	})
}

func TestAMigrationIsWorkedOutAgainAfterAConflict(t *testing.T) {
	withAndWithoutTransactions(t, func(t *testing.T, wrap func(catalog.Catalog) catalog.Catalog) {
		f := newFixture(t).withOrders("")
		f.addColumns(2, 3)
		runner, err := migrate.New(wrap(f.cat), f.files, "sales", migrate.WithResults(func(r migrate.Result) {
			f.outside("orders", change.AddColumn{Path: change.Path{"after" + r.Version}, Type: iceberg.PrimitiveTypes.Date})
		}))
		f.ok(err)
		_, err = runner.Migrate(t.Context(), "")
		f.ok(err)
		f.equal(f.columns("orders"), "id: long not null, amount: double, c2: int, after0002: date, c3: int, after0003: date")
	})
}

func TestEveryCrashIsRepairedByTheNextRun(t *testing.T) {
	const before, after = "id: long not null, amount: double", "id: long not null, a: int"
	withAndWithoutTransactions(t, func(t *testing.T, wrap func(catalog.Catalog) catalog.Catalog) {
		for _, direction := range []migrate.Direction{migrate.Upgrade, migrate.Downgrade} {
			for commits, crashed := 0, true; crashed; commits++ {
				f := fixtureOn(t, wrap(lake.NewMemoryCatalog()), "sales").withOrders(`[{"id": 1, "amount": 2.5}]`)
				f.write(2, `ctx.create_table_if_not_exists("items", [column("id", "int")])
ctx.create_table_if_not_exists("old", [column("id", "int")])`, "pass")
				f.migrate()
				f.write(3, `ctx.add_column("orders", "a", "int")
ctx.delete_column("orders", "amount")
ctx.drop_table_if_exists("old")
ctx.create_table_if_not_exists("new", [column("id", "int")])
ctx.add_column("items", "b", "int")`, `ctx.delete_column("items", "b")
ctx.drop_table_if_exists("new")
ctx.restore_column("orders", "amount")
ctx.delete_column("orders", "a")`)
				run := func(ctx context.Context) (err error) {
					if direction == migrate.Upgrade {
						_, err = f.Migrate(ctx, "")
					} else {
						_, err = f.Rollback(ctx, migrate.RollbackOptions{Target: "2"})
					}
					return err
				}
				if direction == migrate.Downgrade {
					f.migrate()
				}

				ctx, die := context.WithCancel(t.Context())
				left := commits
				fault.Hook = func(step, _ string) error {
					if step != "catalog" {
						return nil
					}
					if left--; left == -1 {
						die()
						return lake.ErrConflict // any other error would be waited out, in case the commit appears
					} else if left < 0 {
						return context.Canceled
					}
					return nil
				}
				_ = run(ctx)
				fault.Hook, crashed = nil, left < 0
				f.giveLease(time.Now()) // the dead runner's lapses

				ordersUp, itemsUp := f.columns("orders") == after, f.columns("items") != "id: int"
				if ordersUp != itemsUp {
					f.equal(lake.Atomic(f.cat), false)
					f.equal(f.findings(), "[migration-failed 0003]")
					if direction == migrate.Upgrade {
						f.refused(f.rollback(migrate.RollbackOptions{}), migrate.ErrUnfinished, "firn migrate")
					} else {
						f.refused(f.tryMigrate(), migrate.ErrUnfinished, "firn rollback")
					}
				}
				f.ok(run(t.Context()))
				if direction == migrate.Upgrade {
					f.equal([]any{f.columns("orders"), f.columns("items"), f.exists("old"), f.exists("new")}, []any{after, "id: int, b: int", false, true})
					f.equal(f.findings(), "[]")
					f.undoOne()
				}
				f.equal([]any{f.columns("orders"), f.columns("items"), f.values("orders", "amount"), f.exists("new")}, []any{before, "id: int", 2.5, false})
				f.equal(f.values(historyName, "status"), `"applied" "applied" "applied" "rolled_back"`)
			}
		}
	})
}
