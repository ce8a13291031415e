// Example builds Firn and takes it through its main job, in a new folder that it leaves for you
// to look round. Run it from the root of the repository:
//
//	go run ./example
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/firn/firn/internal/disk"
	"github.com/firn/firn/internal/testkit/geotest"
)

const (
	firstContract = `strict: true
columns:
  - {name: order_id, type: long, nullable: false}
  - {name: amount, type: double}
`
	secondContract = `strict: true
columns:
  - {name: order_id, type: long, nullable: false}
  - {name: order_amount, type: double}
`
)

// tour runs commands in a folder, and shows them as they would be typed.
type tour struct{ firn, folder string }

func main() {
	log.SetFlags(0)
	binary := flag.String("firn", "", "use this `binary` instead of building one")
	flag.Parse()
	work, err := os.MkdirTemp("", "firn-example-")
	check(err)
	t := &tour{firn: *binary, folder: work}
	if t.firn == "" {
		fmt.Println("Building Firn, which takes a few minutes the first time...")
		run(exec.Command("go", "build", "-o", "."+string(filepath.Separator), "./cmd/firn"))
		t.firn = "./firn"
	}
	t.firn, err = filepath.Abs(t.firn)
	check(err)
	t.versionData()
	t.migrateSchema()
	fmt.Printf("\nFirn is %s, and the example is in %s\n", t.firn, t.folder)
}

func (t *tour) versionData() {
	t.do("init", "my-catalog")
	t.folder = filepath.Join(t.folder, "my-catalog")
	sample := filepath.Join(t.folder, "boundaries", "data.parquet")

	fmt.Println("\n# boundaries/data.parquet is a sample of 5,000 points")
	check(geotest.Points{Rows: 5000}.Write(sample))
	t.do("add", "boundaries/data.parquet", "-m", "First import")

	fmt.Println("\n# The file gets 200 more rows, a new column, and some edits")
	check(geotest.Points{Rows: 5200, Edit: 100, Columns: []string{"id:int64", "name:string", "area:float64"}}.Write(sample))
	t.do("add", "boundaries/data.parquet", "-m", "Spring survey")
	t.do("version", "list", "boundaries")
	t.do("query", "boundaries", "--bbox", "2,41,2.015,41.015")
	t.do("version", "rollback", "boundaries", "1.0.0")
	t.do("version", "prune", "boundaries", "--keep", "5")
	t.do("export", "boundaries", "-o", "out.parquet")
}

func (t *tour) migrateSchema() {
	contract := filepath.Join(t.folder, "contracts", "orders.yaml")
	sales := func(args ...string) {
		t.do(append([]string{"--catalog", "sqlite", "--namespace", "sales"}, args...)...)
	}
	revision := func(message string, more ...string) {
		target := []string{"--autogenerate", "--target-table", "orders", "--target-schema-yaml", "contracts/orders.yaml"}
		sales(slices.Concat([]string{"revision", "-m", message}, target, more)...)
	}

	fmt.Println("\n# contracts/orders.yaml describes a table with order_id and amount")
	check(disk.WriteFile(contract, []byte(firstContract)))
	revision("create orders", "--create")
	sales("migrate")

	fmt.Println("\n# The contract now says order_amount")
	check(disk.WriteFile(contract, []byte(secondContract)))
	revision("align orders with v2 schema", "--rename-hint", "amount:order_amount")
	sales("plan")
	sales("migrate")
	sales("rollback")
}

func (t *tour) do(args ...string) {
	typed := []string{"\n$ firn"}
	for _, arg := range args {
		if strings.Contains(arg, " ") {
			arg = strconv.Quote(arg)
		}
		typed = append(typed, arg)
	}
	fmt.Println(strings.Join(typed, " "))
	cmd := exec.Command(t.firn, args...)
	// The example must not land in a catalog that the user has configured for real work.
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "PYICEBERG_") }), "HOME="+t.folder, "USERPROFILE="+t.folder)
	cmd.Dir = t.folder
	run(cmd)
}

func run(cmd *exec.Cmd) {
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	check(cmd.Run())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
