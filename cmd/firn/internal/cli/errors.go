package cli

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/apache/iceberg-go/catalog"

	"github.com/firn/firn/collection"
	"github.com/firn/firn/internal/format/source"
	"github.com/firn/firn/internal/iceberg/lake"
	"github.com/firn/firn/internal/migrations"
	"github.com/firn/firn/migrate"
	"github.com/firn/firn/project"
)

const (
	exitFailed = 1
	exitUsage  = 2
)

var errInterrupted = errors.New("interrupted")

// usageError is a command line that cannot be run as typed.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// failure is an error as the user sees it. Types and codes are Portolan's where it has one.
type failure struct {
	Type    string `json:"type"`
	Message string `json:"message"`
	Code    string `json:"code,omitempty"`
	exit    int
}

// describe is the one place where an error gets its JSON type and its exit code.
func describe(err error) failure {
	kinds := []struct {
		matches    bool
		name, code string
		exit       int
	}{
		{is[usageError](err), "UsageError", "", exitUsage},
		{errors.Is(err, errInterrupted), "Interrupted", "", exitFailed},

		// Projects and collections.
		{errors.Is(err, project.ErrNoProject), "NotACatalogError", "", exitFailed},
		{errors.Is(err, project.ErrExists), "CatalogAlreadyExistsError", "PRTLN-CAT001", exitFailed},
		{errors.Is(err, project.ErrLicense), "MissingLicenseError", "PRTLN-VAL004", exitFailed},
		{errors.Is(err, collection.ErrStalePlan), "StalePlanError", "", exitFailed},
		{is[*project.Conflicts](err), "MergeConflictError", "", exitFailed},
		{errors.Is(err, project.ErrNoMerge), "NoMergeError", "", exitFailed},
		{errors.Is(err, project.ErrChangedElsewhere), "ChangedElsewhereError", "", exitFailed},
		{errors.Is(err, project.ErrAmbiguous) || is[*collection.RepeatError](err), "AmbiguousFileError", "", exitFailed},
		{errors.Is(err, project.ErrHistoryElsewhere), "HistoryElsewhereError", "", exitFailed},
		{errors.Is(err, project.ErrUnrecorded), "UnrecordedChangesError", "", exitFailed},
		{is[*project.STACError](err), "InvalidSTACError", "", exitFailed},
		{errors.Is(err, errCheckFailed), "CheckFailedError", "", exitFailed},
		{errors.Is(err, collection.ErrBadID), "InvalidCollectionNameError", "", exitFailed},
		{errors.Is(err, collection.ErrNoCollection), "FileNotFoundError", "", exitFailed},
		{errors.Is(err, collection.ErrNoVersion), "ValueError", "", exitFailed},
		{errors.Is(err, collection.ErrBadVersion), "ValidationError", "", exitFailed},
		{errors.Is(err, collection.ErrNoAsset), "FileNotFoundError", "", exitFailed},
		{errors.Is(err, collection.ErrBadQuery), "InvalidQueryError", "", exitUsage},
		{errors.Is(err, collection.ErrUsedVersion), "DuplicateVersionError", "", exitFailed},
		{errors.Is(err, collection.ErrIncompatible), "IncompatibleAssetError", "", exitFailed},
		{errors.Is(err, collection.ErrCrossesMigration), "CrossesMigrationError", "", exitFailed},
		{errors.Is(err, collection.ErrOutsideChanges), "UnrecordedChangesError", "", exitFailed},
		{errors.Is(err, collection.ErrUnsupported), "BackendError", "", exitFailed},
		{is[*source.Error](err), "InvalidInputError", "", exitFailed},

		// Live sources.
		{errors.Is(err, project.ErrIncompleteFetch), "IncompleteFetchError", "", exitFailed},
		{errors.Is(err, project.ErrNotFollowed), "NotFollowedError", "", exitFailed},

		// Published catalogs.
		{errors.Is(err, project.ErrNoRemote), "UsageError", "", exitUsage},
		{errors.Is(err, project.ErrRemoteNewer), "PushConflictError", "", exitFailed},
		{errors.Is(err, project.ErrRemoteBusy), "PushConflictError", "", exitFailed},
		{errors.Is(err, project.ErrDiverged), "PullError", "", exitFailed},
		{errors.Is(err, project.ErrInvalidRemote), "InvalidRemoteError", "", exitFailed},

		// Migrations.
		{errors.Is(err, migrations.ErrSetup), "UsageError", "", exitUsage},
		{errors.Is(err, migrate.ErrUnknownTarget), "UsageError", "", exitUsage},
		{is[*migrate.TargetError](err) && !is[*migrate.FileError](err), "UsageError", "", exitUsage},
		{errors.Is(err, migrate.ErrEdited), "EditedMigrationError", "", exitFailed},
		{errors.Is(err, migrate.ErrOutOfOrder), "OutOfOrderMigrationError", "", exitFailed},
		{errors.Is(err, migrate.ErrMissingFile), "MissingMigrationError", "", exitFailed},
		{errors.Is(err, migrate.ErrDataLoss), "DataLossError", "", exitFailed},
		{errors.Is(err, migrate.ErrDrift), "DriftError", "", exitFailed},
		{errors.Is(err, errTooRisky), "RiskError", "", exitFailed},
		{errors.Is(err, migrate.ErrUnfinished), "UnfinishedMigrationError", "", exitFailed},
		{errors.Is(err, migrate.ErrConcurrentRun), "ConcurrentMigrationError", "", exitFailed},
		{is[*migrate.FileError](err), "MigrationError", "", exitFailed},

		// Catalogs and stores.
		{errors.Is(err, lake.ErrMoved), "MovedCatalogError", "", exitFailed},
		{errors.Is(err, catalog.ErrNoSuchTable), "NoSuchTableError", "", exitFailed},

		// Files.
		{errors.Is(err, fs.ErrNotExist), "FileNotFoundError", "", exitFailed},
		{errors.Is(err, fs.ErrPermission), "PermissionError", "", exitFailed},
	}
	for _, kind := range kinds {
		if kind.matches {
			return failure{kind.name, err.Error(), kind.code, kind.exit}
		}
	}
	return failure{"Error", err.Error(), "", exitFailed}
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
