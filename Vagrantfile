# A Linux machine that runs the tests, for those on a Mac or Windows.
# `vagrant up` runs them once; `vagrant provision --provision-with test` runs them again.
Vagrant.configure("2") do |config|
  # Published for amd64 and arm64 under one name.
  config.vm.box = "bento/debian-12"
  config.vm.hostname = "nolinger"

  %w[virtualbox parallels vmware_desktop].each do |name|
    config.vm.provider name do |machine|
      machine.cpus = 2
      machine.memory = 4096
    end
  end

  config.vm.provision "tools", type: "shell", inline: <<~'SHELL'
    set -eu
    bash /vagrant/scripts/provision.sh go
    ln -sf /usr/local/go/bin/go /usr/local/go/bin/gofmt /usr/local/bin/
    # The shared folder belongs to another user, whose repository git would refuse to read.
    git config --system --replace-all safe.directory /vagrant
  SHELL

  config.vm.provision "test", type: "shell", inline: "make -C /vagrant test"
end
