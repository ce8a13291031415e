package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/firn/firn/internal/star"
)

const (
	lastVersion = 9999
	longestSlug = 50
)

// A Revision is a migration file that was just written.
type Revision struct {
	Version string `json:"version"`
	Path    string `json:"path"`
	// UpgradeBlocked and DowngradeBlocked say why a generated function cannot run as it is.
	UpgradeBlocked   []string `json:"upgrade_blocked,omitempty"`
	DowngradeBlocked []string `json:"downgrade_blocked,omitempty"`
}

// NewRevision writes a namespace's next migration into the migrations folder dir (see [New]). With comparisons,
// the file makes their changes. With none, or nil, it is a skeleton, which fails until it has been filled in.
func NewRevision(dir, namespace, message string, comparisons ...*Comparison) (*Revision, error) {
	files, err := discover(os.DirFS(dir), namespace)
	if err != nil {
		return nil, err
	}
	highest := 0
	if len(files) > 0 {
		highest, _ = strconv.Atoi(files[len(files)-1].Version)
	}
	if highest == lastVersion {
		return nil, errors.New("migration 9999 is the last that four digits allow; continue in another migrations folder and history namespace")
	}
	revision := &Revision{Version: fmt.Sprintf("%04d", highest+1)}
	path := filepath.Join(dir, namespaceFolder(os.DirFS(dir), namespace), revision.Version+"_"+slugOf(message)+star.Extension)
	if len(comparisons) == 0 || comparisons[0] == nil {
		content, err := renderSkeleton(revision.Version, message)
		if err != nil {
			return nil, err
		}
		revision.Path, err = writeMigration(path, content, false)
		return revision, err
	}
	upgrade, downgrade, err := renderBodies(comparisons)
	if err != nil {
		return nil, err
	}
	revision.UpgradeBlocked, revision.DowngradeBlocked = upgrade.Blocked, downgrade.Blocked
	content, err := renderMigration(revision.Version, message, generatedNote, upgrade.Text, downgrade.Text)
	if err != nil {
		return nil, err
	}
	if len(content) > star.MaxFileSize {
		return nil, fmt.Errorf("the migration would be larger than %d MB; move some of the contracts away, and generate it in parts", star.MaxFileSize>>20)
	}
	revision.Path, err = writeMigration(path, content, false)
	return revision, err
}

func slugOf(message string) string {
	words := strings.FieldsFunc(strings.ToLower(message), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
	slug := strings.Join(words, "_")
	return cmp.Or(slug[:min(len(slug), longestSlug)], "migration")
}

func renderSkeleton(version, description string) ([]byte, error) {
	body := func(function, examples string) string {
		return star.Indent(star.Comment("For example:\n"+examples)+"\n"+star.Call("fail", star.Quote(function+" has not been written yet"))) + "\n"
	}
	return renderMigration(version, description, "Write the steps, then see what they would change with `firn plan`.",
		body("upgrade", `ctx.create_table_if_not_exists("orders", [column("order_id", "long", required = True)])`+"\n"+
			`ctx.enforce_column("orders", "currency", "string", doc = "ISO 4217 code")`),
		body("downgrade", `ctx.delete_column("orders", "currency")`))
}
