// Firn is version control for Apache Iceberg tables. Run "firn --help" for its commands.
package main

import (
	"os"

	"github.com/firn/firn/cmd/firn/internal/cli"
	"github.com/firn/firn/cmd/firn/internal/startup"
)

func main() {
	startup.Done()
	os.Exit(cli.Main())
}
