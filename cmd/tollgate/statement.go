package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mattn/go-isatty"

	"tollgate/channels/statement"
	"tollgate/internal/conf"
)

type statementCommand struct {
	output
	File   string `arg:"" help:"The statement: CSV, xlsx or XML, or a gzip or zip of CSV or XML."`
	Format string `placeholder:"F" help:"wechat, alipay, stripe, camt053, generic, or a YAML file with a mapping (default: told by the header)."`
}

func (c *statementCommand) Run(ctx context.Context) error {
	file, err := openStatement(ctx, c.File, c.Format)
	if err != nil {
		return exitUsage.because(err)
	}
	defer file.Close()
	stop := showReading(file)
	err = file.scan(func(*statement.Row) error { return nil })
	if stop(); err != nil {
		return err
	}
	return c.print(file.summary)
}

// A statementFile counts what is read of it, and ends the reading on an interrupt.
type statementFile struct {
	*os.File
	ctx     context.Context
	mapping statement.Mapping
	size    int64 // Zero for a pipe.
	done    atomic.Int64
	summary *statement.Summary // Once it is scanned.
}

func openStatement(ctx context.Context, path, format string) (f *statementFile, err error) {
	f = &statementFile{ctx: ctx}
	if name := strings.ToLower(format); name == "" || slices.Contains(statement.Formats, name) {
		f.mapping.Format = name
	} else if _, err := os.Stat(format); err != nil {
		return nil, fmt.Errorf("the format %q is not one of %s, nor a file with a mapping", format, strings.Join(statement.Formats, ", "))
	} else if _, err := conf.Load(format, &f.mapping, f.mapping.Check); err != nil {
		return nil, err
	}
	if f.File, err = os.Open(path); err != nil {
		return nil, err
	}
	if info, err := f.Stat(); err == nil {
		f.size = info.Size()
	}
	return f, nil
}

func (f *statementFile) scan(each func(*statement.Row) error) (err error) {
	if f.summary, err = statement.Read(f, f.mapping, each); err != nil {
		return fmt.Errorf("%s: %w", f.Name(), err)
	}
	return nil
}

func (f *statementFile) Read(p []byte) (int, error) { return f.count(f.File.Read(p)) }

func (f *statementFile) ReadAt(p []byte, at int64) (int, error) { return f.count(f.File.ReadAt(p, at)) }

func (f *statementFile) count(n int, err error) (int, error) {
	if f.done.Add(int64(n)); f.ctx.Err() != nil {
		return 0, context.Cause(f.ctx)
	}
	return n, err
}

func showReading(files ...*statementFile) (stop func()) {
	return showLine(func() string { return progressBar(files) })
}

// showLine draws a line on a terminal until it is stopped, and then wipes it.
func showLine(line func() string) (stop func()) {
	if !isatty.IsTerminal(os.Stderr.Fd()) {
		return func() {}
	}
	stopping := make(chan struct{})
	go func() {
		for tick := time.Tick(100 * time.Millisecond); ; {
			select {
			case <-stopping:
				return
			case <-tick:
				fmt.Fprint(os.Stderr, "\r", line(), "\x1b[K")
			}
		}
	}()
	return func() {
		stopping <- struct{}{}
		fmt.Fprint(os.Stderr, "\r\x1b[K")
	}
}

func progressBar(files []*statementFile) string {
	var done, size int64
	for _, f := range files {
		if f.size == 0 {
			return fmt.Sprintf("%d MB read", f.done.Load()/1e6)
		}
		done, size = done+min(f.done.Load(), f.size), size+f.size
	}
	return fmt.Sprintf("%s of %d MB read", bar(done, size), size/1e6)
}

func bar(done, whole int64) string {
	const width = 30
	return fmt.Sprintf("[%-*s] %3d%%", width, strings.Repeat("#", int(done*width/whole)), done*100/whole)
}
