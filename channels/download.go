package channels

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
)

// StatementLink vets a link that a channel has given. It must lead to the channel's configured address, or into one of
// its own domains, which are only ever reached by HTTPS.
func StatementLink(link, configured string, domains ...string) (string, error) {
	u, err := url.Parse(link)
	if err != nil || u.User != nil {
		return "", errors.New("the statement's link is not a plain URL")
	}
	if base, err := url.Parse(configured); err == nil && u.Scheme == base.Scheme && u.Host == base.Host {
		return link, nil
	}
	for _, domain := range domains {
		if strings.HasSuffix("."+u.Host, "."+domain) {
			u.Scheme = "https"
			return u.String(), nil
		}
	}
	return "", fmt.Errorf("the statement's link leads to %q, which is not the channel's", u.Host)
}

// A Download is the request for a statement's file.
type Download struct {
	Link      string
	Authorize func(*http.Request) // Nil if the link is enough.
}

// Read makes the request, and passes the file to read.
func (d Download) Read(ctx context.Context, client http.RoundTripper, read func(io.Reader) error) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, d.Link, nil)
	if err != nil {
		return err
	}
	if d.Authorize != nil {
		d.Authorize(request)
	}
	response, err := client.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("download the statement: %w", err)
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		return read(response.Body)
	case http.StatusNotFound:
		return ErrNoStatementYet
	default:
		return fmt.Errorf("download the statement: the channel answered %d", response.StatusCode)
	}
}

// CopyStatement copies up to MaxStatement bytes. After an error, what has been written is not the statement.
func CopyStatement(to io.Writer, from io.Reader) error {
	if _, err := io.Copy(to, http.MaxBytesReader(nil, io.NopCloser(from), MaxStatement)); err != nil {
		return fmt.Errorf("download the statement, of at most %d bytes: %w", int64(MaxStatement), err)
	}
	return nil
}
