package embedded

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/blang/semver/v4"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/persistence/sql/sqlplugin"
	schema "go.temporal.io/server/schema/sqlite"
	"google.golang.org/protobuf/types/known/durationpb"
)

const (
	retention = 30 * 24 * time.Hour

	// fullCheckLimit is the largest file in which every page is checked at each start.
	// In a larger one that takes too long, so only the header and the schema are
	// checked.
	fullCheckLimit = 32 << 20
)

// schemaVersions is recorded in Temporal's own schema_version table, for a
// later release to migrate from. The server itself checks nothing on SQLite.
var schemaVersions = map[string]string{
	"temporal":            schema.Version,
	"temporal_visibility": schema.VisibilityVersion,
}

// createSchema sets up an empty database in one transaction, so that a kill
// leaves it empty or complete. The plugin has a single connection for each
// configuration, which puts createNamespace inside the transaction too.
func createSchema(db sqlplugin.AdminDB, cfg *config.SQL) error {
	if err := db.Exec("BEGIN IMMEDIATE"); err != nil {
		return err
	}
	if err := writeSchema(db, cfg); err != nil {
		return errors.Join(err, db.Exec("ROLLBACK"))
	}
	return db.Exec("COMMIT")
}

func writeSchema(db sqlplugin.AdminDB, cfg *config.SQL) error {
	if err := schema.SetupSchemaOnDB(db); err != nil {
		return err
	}
	if err := db.CreateSchemaVersionTables(); err != nil {
		return err
	}
	for name, version := range schemaVersions {
		if err := db.UpdateSchemaVersion(name, version, version); err != nil {
			return err
		}
	}
	return createNamespace(cfg)
}

// createNamespace writes the namespace before the server starts. Registered
// through the API, it would be unusable until the next cache refresh.
func createNamespace(cfg *config.SQL) error {
	ns, err := schema.NewNamespaceConfig(clusterName, namespace, false, nil)
	if err != nil {
		return err
	}
	ns.Detail.Config.Retention = durationpb.New(retention)
	return schema.CreateNamespaces(cfg, ns)
}

// inspect reports whether the file is an empty database. It returns an error if
// this release cannot use the file, and never changes its contents.
func inspect(ctx context.Context, file string) (empty bool, err error) {
	db, err := sql.Open(driverName, "file:"+uriPath(file)+"?_pragma=busy_timeout(10000)")
	if err != nil {
		return false, err
	}
	defer db.Close()

	var tables, versionTables int
	err = db.QueryRowContext(ctx, `SELECT count(*), count(*) FILTER (WHERE name = 'schema_version') FROM sqlite_master`).
		Scan(&tables, &versionTables)
	switch {
	case err != nil:
		return false, unreadable(ctx, err)
	case tables == 0:
		return true, nil
	case versionTables == 0:
		return false, errors.New("it is a database that llmretry did not create")
	}
	if err := checkPages(ctx, db); err != nil {
		return false, unreadable(ctx, err)
	}
	return false, checkVersions(ctx, db)
}

func checkPages(ctx context.Context, db *sql.DB) error {
	var size int64
	err := db.QueryRowContext(ctx, `SELECT page_count * page_size FROM pragma_page_count, pragma_page_size`).Scan(&size)
	if err != nil || size > fullCheckLimit {
		return err
	}
	var result string
	if err := db.QueryRowContext(ctx, `PRAGMA quick_check(1)`).Scan(&result); err != nil {
		return err
	}
	if result != "ok" {
		return fmt.Errorf("integrity check: %q", result)
	}
	return nil
}

func checkVersions(ctx context.Context, db *sql.DB) error {
	for name, want := range schemaVersions {
		var got string
		if err := db.QueryRowContext(ctx, `SELECT curr_version FROM schema_version WHERE db_name = ?`, name).Scan(&got); err != nil {
			return unreadable(ctx, err)
		}
		switch {
		case isNewer(got, want):
			return fmt.Errorf("a newer llmretry wrote it (%s schema %s, this one has %s): upgrade, or use another data directory", name, got, want)
		case got != want:
			return fmt.Errorf("this llmretry cannot migrate its %s schema %q to %s: use another data directory", name, got, want)
		}
	}
	return nil
}

func isNewer(a, b string) bool {
	versionA, errA := semver.ParseTolerant(a)
	versionB, errB := semver.ParseTolerant(b)
	return errA == nil && errB == nil && versionA.GT(versionB)
}

func unreadable(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return fmt.Errorf("it is corrupt or unreadable (%w): restore it from a backup, or move it away to start afresh", cause)
}
