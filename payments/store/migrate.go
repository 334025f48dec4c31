package store

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
	"strings"

	"github.com/pressly/goose/v3"
)

//go:embed migrations
var migrationFiles embed.FS

// schemaVersion is the number of migrations. A released one is never edited.
const schemaVersion = 1

func checkVersion(minWriter int64) error {
	if minWriter > schemaVersion {
		return fmt.Errorf("its schema needs a program of version %d or later, and this one is of version %d; upgrade Tollgate", minWriter, schemaVersion)
	}
	return nil
}

// migrate applies the migrations that the database lacks, each in a transaction, with the dialect's words filled in.
func migrate(ctx context.Context, db *sql.DB, dialect goose.Dialect, words *strings.Replacer, options ...goose.ProviderOption) error {
	files, err := migrationFiles.ReadDir("migrations")
	if err != nil {
		return err
	}
	for i, file := range files {
		text, err := migrationFiles.ReadFile("migrations/" + file.Name())
		if err != nil {
			return err
		}
		up := &goose.GoFunc{RunTx: func(ctx context.Context, tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, words.Replace(string(text)))
			return err
		}}
		options = append(options, goose.WithGoMigrations(goose.NewGoMigration(int64(i+1), up, nil)))
	}
	provider, err := goose.NewProvider(dialect, db, nil, append(options, goose.WithTableName("migrations"), goose.WithDisableGlobalRegistry(true))...)
	if err == nil {
		_, err = provider.Up(ctx)
	}
	if err != nil {
		return fmt.Errorf("migrate: %w", err)
	}
	return nil
}
