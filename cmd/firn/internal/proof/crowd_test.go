package proof

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	crowdSize    = 16
	rowsPerAsset = 5
	// A row's id is worker*idsPerWorker + edition*idsPerEdition + its number.
	idsPerWorker, idsPerEdition = 1_000_000, 10
)

// crowd is many processes on one project. It keeps what they were told.
type crowd struct {
	*folder
	scratch string

	mu sync.Mutex
	// acknowledged holds, for each version that an add reported, the first id that it added.
	acknowledged map[string]int
	pruned       map[string]bool
	migrations   int
	done         map[string]int
	// desks holds a folder for each worker, which shares the catalog. Each has a file of the collection "register".
	desks []*folder
	// register holds the owner that each worker last gave its row.
	register []string
}

// editRegister writes a round's number into the worker's own row, in a file that has seen no other worker's edits.
func (c *crowd) editRegister(worker, round int) error {
	owners, desk := slices.Repeat([]string{"nobody"}, crowdSize), c.desks[worker]
	owners[worker] = fmt.Sprint("round ", round)
	r, err := desk.spawn(nil, "add", desk.writeOwners("register/a.csv", owners...))
	if err == nil && !r.Success {
		err = fmt.Errorf("the merging add of worker %d: %v", worker, r.Errors)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.register[worker] = owners[worker]
	return err
}

// do runs a command, which may fail only in the given ways.
func (c *crowd) do(allowed []string, args ...string) (reply, error) {
	r, err := c.spawn(nil, args...)
	if err == nil && !r.Success && !slices.Contains(allowed, r.Errors[0].Type) {
		err = fmt.Errorf("firn %q: %v", args, r.Errors)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.Success {
		c.done[args[0]]++
	}
	return r, err
}

func (c *crowd) add(worker, edition int) error {
	ids := make([]int, rowsPerAsset)
	for i := range ids {
		ids[i] = worker*idsPerWorker + edition*idsPerEdition + i
	}
	r, err := c.do(nil, "add", c.writePoints(fmt.Sprint(worker, ".csv"), ids), "--force") // over what a rollback did to it
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	version := r.Data.Versions[0].Version
	if _, taken := c.acknowledged[version]; taken {
		return fmt.Errorf("two adds were told that they made %s", version)
	}
	c.acknowledged[version] = ids[0]
	return nil
}

func (c *crowd) act(worker, round int, random *rand.Rand) error {
	switch (worker + round) % 8 {
	case 0:
		r, err := c.do(nil, "version", "list", "places")
		if err == nil {
			target := r.Data.Versions[random.IntN(len(r.Data.Versions))].Version
			_, err = c.do([]string{"ValueError", "CrossesMigrationError"}, "version", "rollback", "places", target)
		}
		return err
	case 2:
		r, err := c.do(nil, "version", "prune", "places", "--keep", "6")
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, v := range r.Data.Pruned {
			c.pruned[v.Version] = true
		}
		return err
	case 4:
		out := filepath.Join(c.scratch, fmt.Sprint(worker, ".csv"))
		// The version may be replaced and pruned while it is being read.
		if r, err := c.do([]string{"FileNotFoundError"}, "export", "places", "-o", out); !r.Success {
			return err
		}
		_, rows, err := readRows(out)
		if err != nil {
			return err
		}
		return wholeAssets(rows)
	case 6:
		c.mu.Lock()
		c.migrations++
		c.writeMigration(c.migrations, "places")
		c.mu.Unlock()
		_, err := c.do(nil, "migrate")
		return err
	case 1, 3:
		if err := c.editRegister(worker, round); err != nil {
			return err
		}
	}
	return c.add(worker, round)
}

// wholeAssets checks that each worker's rows are those of one edition of its file, once.
func wholeAssets(rows []map[string]string) error {
	byWorker := map[int][]int{}
	for _, row := range rows {
		id, _ := strconv.Atoi(row["id"])
		byWorker[id/idsPerWorker] = append(byWorker[id/idsPerWorker], id)
	}
	for _, ids := range byWorker {
		if slices.Sort(ids); len(ids) != rowsPerAsset || len(slices.Compact(ids)) != rowsPerAsset || ids[rowsPerAsset-1] != ids[0]+rowsPerAsset-1 {
			return fmt.Errorf("an asset has the rows %v", ids)
		}
	}
	return nil
}

func TestSixteenProcessesLoseNoVersion(t *testing.T) {
	c := &crowd{scratch: t.TempDir(), acknowledged: map[string]int{}, pruned: map[string]bool{}, done: map[string]int{}}
	t.Setenv("PYICEBERG_CATALOG__PORTOLAKE__URI", "sqlite:///"+c.scratch+"/lake.db")
	t.Setenv("PYICEBERG_CATALOG__PORTOLAKE__WAREHOUSE", "file://"+c.scratch+"/warehouse")
	c.folder, c.register = newFolder(t, t.TempDir()), slices.Repeat([]string{"nobody"}, crowdSize)
	c.must("add", c.writeOwners("register/a.csv", c.register...), "--key", "id")
	for worker := range crowdSize {
		c.desks = append(c.desks, &folder{t, filepath.Join(c.scratch, fmt.Sprint("desk-", worker))})
		c.ok(os.CopyFS(c.desks[worker].root, os.DirFS(c.root)))
	}
	c.ok(c.add(crowdSize, 0))
	rounds, until := 4, time.Now()
	if *long {
		until = until.Add(time.Minute)
	}
	var workers errgroup.Group
	for worker := range crowdSize {
		workers.Go(func() (err error) {
			random := rand.New(rand.NewPCG(1, uint64(worker)))
			for round := 0; err == nil && (round < rounds || time.Now().Before(until)); round++ {
				err = c.act(worker, round, random)
			}
			return err
		})
	}
	c.ok(workers.Wait())
	t.Logf("commands that succeeded: %v", c.done)

	c.must("restore", "register")
	_, register, err := readRows(c.path("register/a.csv"))
	if c.ok(err); len(register) != crowdSize {
		t.Errorf("the register has %d rows", len(register))
	}
	for _, row := range register {
		if worker, _ := strconv.Atoi(row["id"]); row["owner"] != c.register[worker] {
			t.Errorf("worker %d last wrote %q, but its row has %q", worker, c.register[worker], row["owner"])
		}
	}
	c.check()
	for _, version := range c.versions() {
		version = strings.TrimSuffix(version, "*")
		_, rows := c.rows(version)
		c.ok(wholeAssets(rows))
		first, byAdd := c.acknowledged[version]
		if byAdd && !slices.ContainsFunc(rows, func(row map[string]string) bool { return row["id"] == strconv.Itoa(first) }) || c.pruned[version] {
			t.Errorf("version %s lacks the rows that it added, or was reported as pruned", version)
		}
		delete(c.acknowledged, version)
	}
	for version := range c.acknowledged {
		if !c.pruned[version] {
			t.Errorf("version %s is gone, but no prune took it", version)
		}
	}
}
