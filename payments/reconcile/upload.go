package reconcile

import (
	"crypto/sha256"
	"hash"
	"os"
	"time"

	"tollgate/channels"
	"tollgate/internal/problem"
	"tollgate/payments"
	"tollgate/payments/store"
	"tollgate/router"
)

// A spool is a statement in a temporary file. That has no name, so it goes however the process ends.
type spool struct {
	file *os.File
	size int64
	hash hash.Hash
}

func newSpool() (*spool, error) {
	file, err := os.CreateTemp("", "tollgate-statement-")
	if err != nil {
		return nil, err
	}
	return &spool{file: file, hash: sha256.New()}, os.Remove(file.Name())
}

func (s *spool) Write(p []byte) (int, error) {
	s.hash.Write(p)
	s.size += int64(len(p))
	return s.file.Write(p)
}

func (s *spool) close() {
	if s != nil {
		_ = s.file.Close() // Nothing in it is wanted.
	}
}

// An upload is a file that is arriving in parts.
type upload struct {
	*spool
	expiry *time.Timer
}

const (
	maxUploads     = 8
	uploadPatience = time.Minute // Between two parts.
)

var errNoUpload = problem.InvalidState.New("the upload was broken off; send the file again")

// take removes an upload from those that wait for their next part.
func (r *Reconciler) take(name string) *spool {
	r.mu.Lock()
	defer r.mu.Unlock()
	u := r.uploads[name]
	if u == nil {
		return nil
	}
	u.expiry.Stop()
	delete(r.uploads, name)
	return u.spool
}

// Receive adds a part to an upload, which its sender names.
func (r *Reconciler) Receive(name string, offset int64, part []byte) error {
	file, pause := r.take(name), r.books.Pacer()
	_, err := store.Read(r.books, router.Home, func() (any, error) { return nil, nil })
	if err == nil && file == nil && offset == 0 {
		file, err = newSpool()
	}
	switch {
	case err != nil:
	case file == nil || file.size != offset:
		err = errNoUpload
	case offset+int64(len(part)) > channels.MaxStatement:
		err = problem.BodyTooLarge.New("a statement may take up to %d GiB", channels.MaxStatement>>30)
	default:
		if _, err = file.Write(part); err != nil {
			err = problem.Unavailable.New("the statement cannot be kept in the cell's temporary folder: %v", err)
		}
		pause()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil && len(r.uploads) >= maxUploads {
		err = problem.Overloaded.New("%d statements are being uploaded already", maxUploads)
	}
	if err != nil {
		file.close()
		return err
	}
	r.uploads[name] = &upload{file, time.AfterFunc(uploadPatience, func() { r.take(name).close() })}
	return nil
}

// Import starts to reconcile a finished upload. It supersedes any statement that the day has.
func (r *Reconciler) Import(caller *payments.Caller, channel, day, name string) (*Run, error) {
	file := r.take(name)
	if file == nil {
		return nil, errNoUpload
	}
	run, err := r.start(caller, channel, day, file)
	if err != nil {
		file.close()
	}
	return run, err
}
