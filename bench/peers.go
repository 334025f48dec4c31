package bench

import (
	"embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

//go:embed peers
var peerFiles embed.FS

// InstallPeers installs what the edge benchmark runs, on Debian.
const InstallPeers = "apt-get install nginx-light libnginx-mod-http-lua lua-cjson lua-luaossl lua-nginx-redis haproxy"

// FindPeer returns the path of nginx or haproxy.
func FindPeer(name string) (string, error) {
	for _, candidate := range []string{name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is missing; run: %s", name, InstallPeers)
}

// writePeerFile copies a peer's file into the rig with these pairs replaced. The changes only fit a
// peer to the scenario, and take out no check.
func (r *rig) writePeerFile(name string, services []string, changes ...string) (string, error) {
	text, err := peerFiles.ReadFile("peers/" + name)
	if err != nil {
		return "", err
	}
	for i, address := range services {
		changes = append(changes, fmt.Sprintf("127.0.0.1:%d", 19000+i), address)
	}
	for i := 0; i < len(changes); i += 2 {
		if !strings.Contains(string(text), changes[i]) {
			return "", fmt.Errorf("%s no longer holds %q", name, changes[i])
		}
	}
	path := filepath.Join(r.dir, name)
	return path, os.WriteFile(path, []byte(strings.NewReplacer(changes...).Replace(string(text))), 0o644)
}

func (r *rig) startNginx(services []string) error {
	program, err := FindPeer(nginx)
	if err != nil {
		return err
	}
	build, err := exec.Command(program, "-V").CombinedOutput()
	modules := regexp.MustCompile(`--modules-path=(\S+)`).FindSubmatch(build)
	if err != nil || modules == nil {
		return fmt.Errorf("this nginx has no modules folder; run: %s", InstallPeers)
	}
	if err := os.Symlink(string(modules[1]), filepath.Join(r.dir, "modules")); err != nil {
		return err
	}

	p := r.proxies[nginx]
	listen, workers, extra := p.address+" backlog=4096", "master_process off;", ""
	if r.bothCores {
		listen, workers = listen+" reuseport", "worker_processes 2;"
		if os.Geteuid() == 0 { // Or its workers could not read the rig's folder.
			workers += " user root;"
		}
	}
	if r.tls {
		listen += " ssl"
		extra = fmt.Sprintf("ssl_protocols TLSv1.3; ssl_conf_command Ciphersuites %s; ssl_certificate %s; ssl_certificate_key %[2]s;", cipher, r.certificate)
	}
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		extra += fmt.Sprintf(" %s_temp_path %[1]s;", kind)
	}
	if _, err := r.writePeerFile("edge.lua", nil); err != nil {
		return err
	}
	config, err := r.writePeerFile("nginx.conf", services,
		"127.0.0.1:18080", listen, "127.0.0.1:18081", p.admin, "master_process off;", workers, "access_log off;", "access_log off; "+extra,
		"worker_connections 4096", "worker_connections 16384", "keepalive 1024", "keepalive 4096")
	if err != nil {
		return err
	}
	p.child, err = r.start(nginx, r.proxyCore, p.address, program, "-e", "stderr", "-p", r.dir+"/", "-c", config)
	return err
}

// cipher is the one that Go chooses, so that all sides do the same work.
const cipher = "TLS_AES_128_GCM_SHA256"

func (r *rig) startHAProxy(services []string) error {
	program, err := FindPeer(haproxy)
	if err != nil {
		return err
	}
	p := r.proxies[haproxy]
	listen, threads := p.address, "nbthread 1"
	if r.bothCores {
		threads = "nbthread 2"
	}
	if r.tls {
		listen += " ssl crt " + r.certificate + " ciphersuites " + cipher
	}
	config, err := r.writePeerFile("haproxy.cfg", services, "127.0.0.1:18080", listen, "nbthread 1", threads)
	if err != nil {
		return err
	}
	p.child, err = r.start(haproxy, r.proxyCore, p.address, program, "-db", "-f", config)
	return err
}
