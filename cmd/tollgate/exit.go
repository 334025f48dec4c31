package main

import (
	"errors"
	"fmt"
	"net"
	"net/http"

	"tollgate/client"
	"tollgate/internal/problem"
)

// An exitCode tells a script what to do next. docs/command-line.md lists them.
type exitCode int

const (
	exitFine exitCode = iota
	exitRefused
	exitUsage
	exitNotFound
	exitNotAllowed
	exitUnavailable
	exitUnknown
)

// exitCodeHelp ends the main page of help.
const exitCodeHelp = `Exit codes:
  0  Fine.
  1  Refused, or a check found something wrong.
  2  The command line, or a file that it needs, is wrong or cannot be read.
  3  There is no such thing.
  4  The token or key is not accepted, or may not do this.
  5  Tollgate cannot be reached or is busy; try again.
  6  The outcome is unknown: it may have been done.`

// A codedError is one whose command has said how to exit.
type codedError struct {
	error
	code exitCode
}

func (e codedError) Unwrap() error { return e.error }

// because gives an error this code. Nil stays nil.
func (c exitCode) because(err error) error {
	if err == nil {
		return nil
	}
	return codedError{err, c}
}

func (c exitCode) errorf(format string, args ...any) error {
	return c.because(fmt.Errorf(format, args...))
}

func exitCodeOf(err error) exitCode {
	if coded, is := errors.AsType[codedError](err); is {
		return coded.code
	} else if errors.Is(err, client.ErrOutcomeUnknown) {
		return exitUnknown
	} else if refusal, is := errors.AsType[*client.Error](err); is {
		return exitCodeFor(refusal.Status)
	} else if refusal, is := errors.AsType[*problem.Problem](err); is { // From a cell, over the link.
		return exitCodeFor(refusal.Status)
	} else if failure, is := errors.AsType[*net.OpError](err); is && failure.Op == "dial" {
		return exitUnavailable
	} else if err != nil {
		return exitRefused
	}
	return exitFine
}

func exitCodeFor(status int) exitCode {
	switch status {
	case http.StatusBadRequest:
		return exitUsage
	case http.StatusNotFound:
		return exitNotFound
	case http.StatusUnauthorized, http.StatusForbidden:
		return exitNotAllowed
	case http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusServiceUnavailable:
		return exitUnavailable
	}
	if status >= http.StatusInternalServerError {
		return exitUnknown
	}
	return exitRefused
}
