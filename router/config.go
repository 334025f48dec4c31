package router

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"tollgate/internal/conf"
	"tollgate/internal/link"
	"tollgate/limiter"
)

// CellConfig is what routing needs to know of a cell.
type CellConfig struct {
	Name      string     `yaml:"name" conf:"name"` // With the weight, it alone places the partitions. Required.
	Instances []Endpoint `yaml:"instances"`        // `http://` or `https://` for your own service; `link://` (loopback only) or `links://` for a Tollgate cell.
	Weight    int        `yaml:"weight"`           // Its share of the partitions. For Tollgate cells it only proposes: see docs/cells.md.
	Stateless bool       `yaml:"stateless"`        // For HTTP cells: another stateless cell may serve its users while it is down.
	// Instances that get only what a rollout gives them. A stateless cell with these and no `instances` is a canary cell,
	// which serves the other stateless cells' users. See docs/canaries.md.
	Canaries   []Endpoint             `yaml:"canaries"`
	HealthPath string                 `yaml:"health_path"` // For HTTP cells: a path that answers 2xx while an instance can serve. Without it, the check is a connection.
	Overload   limiter.AdaptiveConfig `yaml:"overload"`    // See docs/overload.md.

	conf.Trust `yaml:",inline"`
}

// Endpoints returns the cell's instances, and then its canaries.
func (c *CellConfig) Endpoints() []Endpoint { return slices.Concat(c.Instances, c.Canaries) }

// IsCanary reports whether this is a canary cell, which has no users of its own.
func (c *CellConfig) IsCanary() bool {
	return c.Stateless && len(c.Instances) == 0 && len(c.Canaries) > 0
}

func (c *CellConfig) canaryNames() (names []string) {
	for _, endpoint := range c.Canaries {
		names = append(names, endpoint.String())
	}
	return names
}

// TLSFor returns the settings for connecting to one of the cell's instances, or nil if it is not encrypted.
func (c *CellConfig) TLSFor(instance Endpoint) *tls.Config {
	if !instance.IsTLS() {
		return nil
	}
	return c.ClientTLS(instance.Host)
}

// Peer returns how to reach one of the cell's link instances.
func (c *CellConfig) Peer(instance Endpoint, secrets link.Secrets, connectTimeout time.Duration) link.Peer {
	return link.Peer{Cell: c.Name, Address: instance.Address(), TLS: c.TLSFor(instance), Secrets: secrets, ConnectTimeout: connectTimeout}
}

// An Endpoint is the address of an instance: http://, https://, link:// or links://, a host and a port.
type Endpoint struct{ Scheme, Host, Port string }

var defaultPorts = map[string]string{"http": "80", "https": "443", "link": "", "links": ""}

// UnmarshalText reads an endpoint.
func (e *Endpoint) UnmarshalText(text []byte) error {
	u, err := url.Parse(string(text))
	if err != nil {
		u = new(url.URL)
	}
	port, known := defaultPorts[u.Scheme]
	if !known || u.Hostname() == "" {
		return errors.New("write an instance as http://host:port, https://host:port, link://host:port or links://host:port")
	}
	if u.User != nil || u.Path != "" && u.Path != "/" || u.RawQuery != "" || u.Fragment != "" {
		return errors.New("an instance is a scheme, a host and a port; remove the rest, since requests keep their own path")
	}
	*e = Endpoint{u.Scheme, u.Hostname(), cmp.Or(u.Port(), port)}
	if _, err := strconv.ParseUint(e.Port, 10, 16); err != nil {
		return errors.New("give the instance a port from 1 to 65535")
	}
	if e.Scheme == "link" && !conf.IsLoopback(e.Host) {
		return errors.New("link:// is not encrypted, so it is for loopback only; use links:// and set link.tls")
	}
	return nil
}

// Address returns host:port.
func (e Endpoint) Address() string { return net.JoinHostPort(e.Host, e.Port) }

// Authority returns the address as a Host header gives it, without the scheme's usual port.
func (e Endpoint) Authority() string {
	return strings.TrimSuffix(e.Address(), ":"+defaultPorts[e.Scheme])
}

// IsLink reports whether the instance is a Tollgate cell's, not an HTTP service.
func (e Endpoint) IsLink() bool { return e.Scheme == "link" || e.Scheme == "links" }

// IsTLS reports whether the connection is encrypted.
func (e Endpoint) IsTLS() bool { return e.Scheme == "https" || e.Scheme == "links" }

func (e Endpoint) String() string { return e.Scheme + "://" + e.Address() }

// UsesLink reports whether these are Tollgate cells.
func UsesLink(cells []CellConfig) bool {
	return slices.ContainsFunc(cells, func(c CellConfig) bool { return slices.ContainsFunc(c.Instances, Endpoint.IsLink) })
}

var healthPath = regexp.MustCompile(`^(/[!-~]*)?$`)

// CheckCells fills in defaults and validates the list.
func CheckCells(at conf.Place, cells []CellConfig) {
	names, overLink, weight := map[string]bool{}, UsesLink(cells), 0
	for i := range cells {
		cell, at := &cells[i], at.At(i)
		at.At("name").Name(cell.Name, names)
		if cell.IsCanary() {
			at.At("weight").Require(cell.Weight == 0, "a canary cell's share is set by its rollout; remove the weight")
			at.Require(!slices.ContainsFunc(cells[:i], func(c CellConfig) bool { return c.IsCanary() }), "there can be only one canary cell")
			at.Require(slices.ContainsFunc(cells, func(c CellConfig) bool { return c.Stateless && len(c.Canaries) == 0 }),
				"a canary cell serves the users of stateless cells that have no canaries of their own, and there is none")
		} else if cell.Weight == 0 && !at.At("weight").Written() {
			cell.Weight = 1
		}
		conf.Between(at.At("weight"), cell.Weight, 0, 10_000)
		weight += cell.Weight
		at.At("instances").Require(len(cell.Instances) > 0 || cell.IsCanary(), `list at least one, like ["http://127.0.0.1:19000"]`)
		endpoints := cell.Endpoints()
		for j, instance := range endpoints {
			list, position := "instances", j
			if j >= len(cell.Instances) {
				list, position = "canaries", j-len(cell.Instances)
			}
			at := at.At(list, position)
			at.Require(instance.IsLink() == overLink, "cells share their users, so all instances must be links, or all HTTP")
			at.Require(!overLink || instance.IsTLS() == endpoints[0].IsTLS(), "a cell's instances must all be link://, or all links://")
			at.Require(slices.Index(endpoints, instance) == j, "%s is listed twice", instance)
		}
		at.At("stateless").Require(!cell.Stateless || !overLink, "a Tollgate cell holds its users' money, so it cannot be stateless")
		at.At("health_path").Require(cell.HealthPath == "" || !overLink, "a Tollgate cell is checked over its link; remove this")
		at.At("health_path").Require(healthPath.MatchString(cell.HealthPath), "write a path, like /healthz")
		cell.Overload.Check(at.At("overload"))
		cell.Check(at)
	}
	at.Require(weight > 0 || len(cells) == 0, "give at least one cell a weight above 0")
	at.Require(len(cells) <= Partitions, "there can be at most %d cells", Partitions)
}
