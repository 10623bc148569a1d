variable "location" {
  description = "As `crusoe locations list` names it."
  type        = string
}

variable "subnet_cidr" {
  description = "The range of that location's default subnet. It may ask the head node for the time, if that serves it."
  type        = string
}

variable "ssh_public_key_file" {
  description = "Your key, for the user ubuntu on the head node."
  type        = string
  default     = "~/.ssh/id_ed25519.pub"
}

variable "head_type" {
  type    = string
  default = "c1a.8x"
}

variable "head_image" {
  type    = string
  default = "ubuntu24.04:latest"
}

variable "nodes" {
  description = "The elastic nodes. `crusoe compute vms types` has the sizes."
  type = object({
    count           = number
    type            = string
    image           = string
    gpus            = number
    gpu_model       = string
    cpus            = number
    memory_mib      = number
    ib_partition_id = optional(string, "")
  })
}
