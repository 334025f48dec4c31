package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"tollgate/internal/cluster"
	"tollgate/internal/statefile"
)

var errNotSQLite = errors.New("this cell is on PostgreSQL; use its own tools, such as pg_dump or pg_basebackup")

// Backup copies a cell's SQLite database, as of one moment, to a new file. The cell may be running.
// The copy is fenced, so that however it comes back into use, it serves nobody until it is confirmed.
func Backup(ctx context.Context, address, cell, to string) error {
	if IsPostgres(address) {
		return errNotSQLite
	}
	if err := refuseExisting(to); err != nil {
		return err
	}
	db, err := openExisting(address)
	if err != nil {
		return err
	}
	defer db.Close()
	if err := identify(ctx, db, cell); err != nil {
		return fmt.Errorf("%s: %w", address, err)
	}
	// The copy gets its name only once it is whole and on disk.
	partial, err := os.CreateTemp(filepath.Dir(to), filepath.Base(to)+".partial-")
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	defer partial.Close()
	if _, err := db.ExecContext(ctx, "VACUUM INTO $1", partial.Name()); err != nil {
		return fmt.Errorf("copy to %s: %w", to, err)
	}
	if err := errors.Join(fenceFile(ctx, partial.Name()), partial.Sync()); err != nil {
		return err
	}
	return statefile.Rename(partial.Name(), to)
}

func fenceFile(ctx context.Context, path string) error {
	db, err := sql.Open("sqlite", sqliteURI(path))
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, "UPDATE partitions SET doubt = $1 WHERE partition < $2", string(cluster.Restored), Local)
	return errors.Join(err, db.Close())
}

// Restore makes a backup a stopped cell's SQLite database. It overwrites nothing.
func Restore(ctx context.Context, from, cell, address string) error {
	if IsPostgres(address) {
		return errNotSQLite
	}
	lock, err := lockSQLite(address)
	if err != nil {
		return err
	}
	defer lock.Close()
	// SQLite would play an old log into the restored file.
	if err := refuseExisting(address, address+"-wal", address+"-shm"); err != nil {
		return err
	}
	return Backup(ctx, from, cell, address)
}

func openExisting(path string, pragmas ...string) (*sql.DB, error) {
	if _, err := os.Stat(path); err != nil { // SQLite's own message does not say.
		return nil, err
	}
	return sql.Open("sqlite", sqliteURI(path, pragmas...))
}

func refuseExisting(paths ...string) (err error) {
	for _, path := range paths {
		if _, statErr := os.Lstat(path); !errors.Is(statErr, fs.ErrNotExist) {
			err = errors.Join(err, statErr, fmt.Errorf("%s exists; move it away first", path))
		}
	}
	return err
}
