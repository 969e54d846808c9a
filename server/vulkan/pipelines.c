// The embedded shaders and their pipelines.
#include "server/vulkan/device.h"
#include "shaders/batch.h"

#include "spirv/convolve.h"
#include "spirv/fill.h"
#include "spirv/finish.h"
#include "spirv/gather.h"
#include "spirv/peak.h"
#include "spirv/resample.h"
#include "spirv/resample_fixed.h"
#include "spirv/warp.h"

#define SHADER(words)                                                                                        \
    { .sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = sizeof(words), .pCode = (words) }

static const VkShaderModuleCreateInfo shaders[PIPELINES] = {
    [READ_FILL] = SHADER(fill_spirv),         [READ_GATHER] = SHADER(gather_spirv),
    [READ_RESAMPLE] = SHADER(resample_spirv), [READ_RESAMPLE_FIXED] = SHADER(resample_fixed_spirv),
    [READ_CONVOLVE] = SHADER(convolve_spirv), [READ_WARP] = SHADER(warp_spirv),
    [READ_PEAK] = SHADER(peak_spirv),         [PIPELINE_FINISH] = SHADER(finish_spirv),
};

static bool create_layout(struct device *device, struct augd_error *error) {
    VkPushConstantRange constants = {VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(struct dispatch_constants)};
    VkPipelineLayoutCreateInfo layout = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                         .setLayoutCount = 1,
                                         .pSetLayouts = &device->set_layout,
                                         .pushConstantRangeCount = 1,
                                         .pPushConstantRanges = &constants};
    CHECK(vkCreatePipelineLayout(device->handle, &layout, NULL, &device->layout));
    return true;
}

bool pipelines_create(struct device *device, struct augd_error *error) {
    if (!create_layout(device, error))
        return false;
    for (int i = 0; i < PIPELINES; i++) {
        CHECK(vkCreateShaderModule(device->handle, &shaders[i], NULL, &device->shaders[i]));
        VkComputePipelineCreateInfo info = {
            .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
            .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                      .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                      .module = device->shaders[i],
                      .pName = "main"},
            .layout = device->layout};
        CHECK(
            vkCreateComputePipelines(device->handle, VK_NULL_HANDLE, 1, &info, NULL, &device->pipelines[i]));
    }
    return true;
}

void pipelines_destroy(struct device *device) {
    for (int i = 0; i < PIPELINES; i++) {
        vkDestroyPipeline(device->handle, device->pipelines[i], NULL);
        vkDestroyShaderModule(device->handle, device->shaders[i], NULL);
    }
    vkDestroyPipelineLayout(device->handle, device->layout, NULL);
}
