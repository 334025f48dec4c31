package channels

import (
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

// OpenStatement starts a download. The caller closes the body.
func OpenStatement(client http.RoundTripper, request *http.Request) (io.ReadCloser, error) {
	response, err := client.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("download the statement: %w", err)
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	_ = response.Body.Close()
	if response.StatusCode == http.StatusNotFound {
		return nil, ErrNoStatementYet
	}
	return nil, fmt.Errorf("download the statement: the channel answered %d", response.StatusCode)
}

// CopyStatement copies up to MaxStatement bytes. After an error, what has been written is not the statement.
func CopyStatement(to io.Writer, from io.Reader) error {
	if _, err := io.Copy(to, http.MaxBytesReader(nil, io.NopCloser(from), MaxStatement)); err != nil {
		return fmt.Errorf("download the statement, of at most %d bytes: %w", int64(MaxStatement), err)
	}
	return nil
}
