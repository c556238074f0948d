# The VM's kernel and initramfs, from Debian's packages, as /out/kernel and /out/initramfs.
ARG BASE_IMAGE=node:24-trixie-slim
FROM ${BASE_IMAGE}

COPY host-ca.crt /host-ca.crt
COPY modules init.sh /

# The kernel's package is unpacked and not installed, which would build an initramfs of Debian's.
RUN echo 'yolo-phase: downloading a kernel for the VM' \
 && apt='apt-get -o Acquire::Retries=3 -o Acquire::https::CAInfo=/host-ca.crt' \
 && $apt update \
 && { apt-cache show busybox-static >/dev/null 2>&1 || { echo "The build needs the Debian mirror, and can't reach it." >&2; exit 1; }; } \
 && DEBIAN_FRONTEND=noninteractive $apt install -y --no-install-recommends busybox-static cpio kmod xz-utils \
 && mkdir -p /out /package /initramfs/modules && cd /package \
 && $apt download $(apt-cache depends "linux-image-cloud-$(dpkg --print-architecture)" | sed -n 's/.*Depends: //p') \
 && for deb in *.deb; do dpkg-deb --extract "$deb" .; done \
 && echo 'yolo-phase: making the initramfs of the VM' \
 && { [ -d lib ] || ln -s usr/lib lib; } \
 && version=$(ls lib/modules) && depmod --basedir . "$version" \
 && cp boot/vmlinuz-* /out/kernel \
 && modprobe --dirname . --set-version "$version" --show-depends --all $(sed 's/#.*//' /modules) > needed \
 && awk '$1 == "insmod" && !seen[$2]++ { printf "%s %03d\n", $2, NR }' needed \
    | while read -r file number; do xz --decompress --stdout --force "$file" > "/initramfs/modules/$number.ko"; done \
 && cd /initramfs && cp /usr/bin/busybox . && install /init.sh init \
 && find . | cpio --create --format=newc --quiet > /out/initramfs \
 && rm -rf /package /initramfs /var/lib/apt/lists/*
