package proof

import (
	"fmt"
	"math/rand/v2"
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
	c := &crowd{folder: newFolder(t, t.TempDir()), scratch: t.TempDir(), acknowledged: map[string]int{}, pruned: map[string]bool{}, done: map[string]int{}}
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
