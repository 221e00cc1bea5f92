package embedded

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/metrics"
	persistence "go.temporal.io/server/common/persistence/sql"
	"go.temporal.io/server/common/persistence/sql/sqlplugin"
	"go.temporal.io/server/common/persistence/sql/sqlplugin/sqlite"
	"go.temporal.io/server/common/resolver"
)

const (
	driverName = "sqlite" // registered by the server's plugin
	ownerOnly  = 0o600
)

var errInUse = errors.New("another server is using it")

// store is a database that is ready for a server.
type store struct {
	config *config.SQL
	close  func() error
}

func openStore(ctx context.Context, file string) (*store, error) {
	if file == "" {
		return openMemory(ctx)
	}
	s, err := openFile(ctx, file)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", file, err)
	}
	return s, nil
}

func openMemory(ctx context.Context) (*store, error) {
	cfg := &config.SQL{
		PluginName:        sqlite.PluginName,
		DatabaseName:      rand.Text(),
		ConnectAttributes: map[string]string{"mode": "memory", "cache": "shared"},
	}
	// The data exists only while a connection is open, and a cancelled query can close
	// the server's connection, so keep another one open.
	keeper, err := sql.Open(driverName, "file:"+cfg.DatabaseName+"?mode=memory&cache=shared")
	if err != nil {
		return nil, err
	}
	// In memory, the plugin creates the tables itself.
	if err := errors.Join(keeper.PingContext(ctx), createNamespace(cfg)); err != nil {
		return nil, errors.Join(err, keeper.Close())
	}
	return &store{config: cfg, close: keeper.Close}, nil
}

func openFile(ctx context.Context, file string) (*store, error) {
	file, err := filepath.Abs(file)
	if err != nil {
		return nil, err
	}
	lock := flock.New(file+".lock", flock.SetPermissions(ownerOnly))
	if locked, err := lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, errInUse
	}
	cfg := fileConfig(file)
	db, err := prepareFile(ctx, file, cfg)
	if err != nil {
		return nil, errors.Join(err, lock.Unlock())
	}
	return &store{config: cfg, close: func() error {
		return errors.Join(releaseDB(db), lock.Unlock())
	}}, nil
}

// releaseDB does the work of closing the connection, which the plugin never really
// closes. Leaving WAL mode merges the log into the file and frees the
// shared-memory file. query_only stops a leftover goroutine from writing after the
// lock is released.
func releaseDB(db sqlplugin.AdminDB) error {
	// A failure is harmless. It happens when another program is reading the file.
	_ = db.Exec("PRAGMA journal_mode = delete")
	return errors.Join(db.Exec("PRAGMA query_only = true"), db.Close())
}

func fileConfig(file string) *config.SQL {
	return &config.SQL{
		PluginName:   sqlite.PluginName,
		DatabaseName: uriPath(file),
		ConnectAttributes: map[string]string{
			"journal_mode": "wal",
			"synchronous":  "full", // a paid answer survives a power cut too
			"busy_timeout": "10000",
			// The plugin caches connections by these attributes forever. SQLite ignores this
			// one, which keeps a later server from reusing this connection.
			"llmretry_instance": "i" + rand.Text(),
		},
	}
}

// uriPath escapes a path for the "file:" URI that the plugin pastes it into.
func uriPath(file string) string {
	return (&url.URL{Path: filepath.ToSlash(file)}).EscapedPath()
}

// prepareFile checks the file, gives it a schema if it has none, and returns
// the connection that the server will use.
func prepareFile(ctx context.Context, file string, cfg *config.SQL) (sqlplugin.AdminDB, error) {
	if err := createPrivate(file); err != nil {
		return nil, err
	}
	empty, err := inspect(ctx, file)
	if err != nil {
		return nil, err
	}
	db, err := persistence.NewSQLAdminDB(sqlplugin.DbKindUnknown, cfg,
		resolver.NewNoopResolver(), log.NewNoopLogger(), metrics.NoopMetricsHandler)
	if err != nil || !empty {
		return db, err
	}
	if err := createSchema(db, cfg); err != nil {
		return nil, errors.Join(fmt.Errorf("create the schema: %w", err), db.Close())
	}
	return db, nil
}

// createPrivate creates the file if it is missing. SQLite would make it
// world-readable, and gives the files beside it the same mode.
func createPrivate(file string) error {
	f, err := os.OpenFile(file, os.O_CREATE|os.O_EXCL|os.O_WRONLY, ownerOnly)
	if errors.Is(err, os.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return f.Close()
}
