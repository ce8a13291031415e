package lake_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/iceberg/storage"
)

func writeSettings(t *testing.T, variable, text string) string {
	t.Helper()
	dir := t.TempDir()
	t.Setenv(variable, dir)
	path := filepath.Join(dir, ".pyiceberg.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestEnvironmentOverridesTheFirstSettingsFile(t *testing.T) {
	writeSettings(t, "HOME", "catalog:\n  team_a:\n    warehouse: ignored\n")
	path := writeSettings(t, "PYICEBERG_HOME", "\ufeff"+`
Catalog:
  Team_A:
    URI: https://old.example
    s3.region: 0123
    token: abc
    ssl:
      cabundle: ca.pem
  other:
    type: glue
`)
	t.Setenv("PYICEBERG_CATALOG__TEAM_A__URI", "https://ann:pw@new.example")
	t.Setenv("PYICEBERG_CATALOG__TEAM_A__S3__SECRET_ACCESS_KEY", "def")
	settings, err := lake.LoadSettings("team_a")
	if err != nil {
		t.Fatal(err)
	}
	settings.Default("uri", "sqlite:///x")
	want := []lake.Setting{
		{Key: "s3.region", Value: "0123", Source: path},
		{Key: "s3.secret-access-key", Value: "****", Source: "PYICEBERG_CATALOG__TEAM_A__S3__SECRET_ACCESS_KEY"},
		{Key: "ssl.cabundle", Value: "ca.pem", Source: path},
		{Key: "token", Value: "****", Source: path},
		{Key: "uri", Value: "https://ann:****@new.example", Source: "PYICEBERG_CATALOG__TEAM_A__URI"},
	}
	if got := settings.Masked(); !slices.Equal(got, want) {
		t.Errorf("got %v\nwant %v", got, want)
	}
	if props := settings.Properties(); props["token"] != "abc" || lake.CatalogType(props) != "rest" {
		t.Errorf("properties are %v", props)
	}
}

func TestMalformedSettingsNameTheFileButNoValue(t *testing.T) {
	for _, text := range []string{"catalog:\n  a: hunter2\n", "catalog: [hunter2", "catalog:\n  a:\n    token: *hunter2\n", "catalog:\n  a: &x\n    b: *x\n"} {
		path := writeSettings(t, "PYICEBERG_HOME", text)
		_, err := lake.LoadSettings("a")
		if err == nil || !strings.Contains(err.Error(), path) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

func TestMaskURI(t *testing.T) {
	for uri, want := range map[string]string{
		"postgresql+psycopg2://ann:p@s/s@db:5432/x": "postgresql+psycopg2://ann:****@db:5432/x",
		"postgresql://ann:p?s@db/x":                 "postgresql://ann:****@db/x",
		"postgresql://ann:p/?s@db/x":                "postgresql://ann:****@db/x",
		"postgresql://db:1/x?user=a@b&password=c":   "postgresql://db:1/x?user=a@b&password=****",
		"https://a.example/c?sv=1&sig=abc":          "https://a.example/c?sv=1&sig=****",
		"abfss://box@account.dfs.core.windows.net":  "abfss://box@account.dfs.core.windows.net",
		"sqlite:///C:/a@b/x.db":                     "sqlite:///C:/a@b/x.db",
		"s3://bucket/a:b@c":                         "s3://bucket/a:b@c",
	} {
		if got := storage.MaskURI(uri); got != want {
			t.Errorf("MaskURI(%q) = %q, want %q", uri, got, want)
		}
	}
}

func TestRedactHidesQuotedSecretsAndKeepsTheCause(t *testing.T) {
	props := map[string]string{
		"uri": "postgresql://ann:pw@db/x", "credential": "client:s3cret/word", "header.authorization": "Bearer abcdefgh",
	}
	err := storage.Redact(fmt.Errorf("postgresql://ann:pw@db/x client_secret=s3cret%%2Fword abcdefgh: %w", io.EOF), props)
	if want := "postgresql://ann:****@db/x client_secret=**** ****: EOF"; err.Error() != want || !errors.Is(err, io.EOF) {
		t.Errorf("got %q, want %q", err, want)
	}
}

func TestAProgramWithoutTheCloudPackageIsToldToImportIt(t *testing.T) {
	_, err := lake.Open(t.Context(), "c", map[string]string{"type": "rest", "uri": "http://127.0.0.1:1"})
	if !strings.Contains(fmt.Sprint(err), "firn/lake/cloud") {
		t.Errorf("got %v", err)
	}
}
