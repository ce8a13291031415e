// Example builds Firn and takes it through its main job, in a new folder that it leaves for you
// to explore. Run it from the root of the repository:
//
//	go run ./example
//
// With -picture docs/diff.png, it also makes the README's picture.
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
  - {name: order_amount, type: double, renamed_from: amount}
`
)

// tour runs commands in a folder, and shows them as they would be typed.
type tour struct{ firn, folder string }

func main() {
	log.SetFlags(0)
	binary := flag.String("firn", "", "use this `binary` instead of building one")
	picture := flag.String("picture", "", "save a picture of the diff page in this PNG `file`, using Chromium")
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
	if *picture != "" {
		screenshot(filepath.Join(t.folder, "changes.html"), *picture)
	}
	t.folder = filepath.Join(work, "platform")
	check(disk.MkdirAll(t.folder))
	t.migrateSchema()
	fmt.Printf("\nFirn is %s, and the example is in %s\n", t.firn, work)
}

func (t *tour) versionData() {
	t.do("init", "town")
	t.folder = filepath.Join(t.folder, "town")
	file, parcels := filepath.Join(t.folder, "parcels", "parcels.geojson"), firstSurvey()

	fmt.Println("\n# parcels/parcels.geojson holds the parcels of an invented town")
	check(writeParcels(file, parcels))
	t.do("add", "parcels", "--key", "id", "-m", "First survey")
	t.do("switch", "-c", "survey")

	fmt.Println("\n# A new survey edits the file")
	check(writeParcels(file, resurvey(parcels)))
	t.do("diff", "parcels", "-o", "changes.html")
	t.do("add", "parcels", "-m", "New survey")
	t.do("switch", "main")
	t.do("merge", "survey")
	t.do("log", "parcels")
	t.do("version", "rollback", "parcels", "1.0.0")
	t.do("restore", "parcels")
	t.do("export", "parcels", "--version", "1.1.0", "-o", "parcels.gpkg")
}

func (t *tour) migrateSchema() {
	contract := filepath.Join(t.folder, "contracts", "orders.yaml")
	t.do("init", "--migrations-only", "--namespace", "dev,prod", "--contracts", "contracts")

	fmt.Println("\n# contracts/orders.yaml describes a table with order_id and amount")
	check(disk.WriteFile(contract, []byte(firstContract)))
	t.do("revision", "-m", "Create orders", "--autogenerate")
	t.do("migrate")

	fmt.Println("\n# The contract now renames amount to order_amount")
	check(disk.WriteFile(contract, []byte(secondContract)))
	t.do("revision", "-m", "Rename amount", "--autogenerate")
	t.do("plan")
	t.do("migrate")
	t.do("rollback", "--namespace", "dev")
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
